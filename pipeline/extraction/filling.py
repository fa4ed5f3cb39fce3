"""Takes outcomes into the cache as they come, so that an interrupted run loses only a moment's work."""

from collections.abc import Callable, Sequence
from contextlib import closing

from scmm.pipeline.extraction.messages import Outcome, Outcomes
from scmm.pipeline.runtime.console import progress, say
from scmm.pipeline.storage.store import Store


def tell_of_cache(label: str, total: int, missing: int) -> None:
    """Scripts read this phrase."""
    say(f"{label}: {total - missing:,} cached, {missing:,} to compute.")


def keep_all(
    results: Outcomes, keep: Callable[[Outcome], None], stores: Sequence[Store], label: str | None, count: int
) -> None:
    """`keep` puts an outcome into the stores, and `count` of them are expected."""
    with closing(results), progress(label, count, "input") as bar:
        for outcomes in results:
            for outcome in outcomes:
                keep(outcome)
            for store in stores:
                store.commit_if_due()
            bar.update(len(outcomes))
    for store in stores:
        store.commit()
