"""Keeps DVC away from a workspace's files while they are changed."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

from scmm.pipeline.runtime.console import say


@contextmanager
def without_dvc(paths: list[Path]) -> Iterator[None]:
    """Waits until no DVC command uses these paths of the current folder, and holds the next one back."""
    with ExitStack() as locks:
        if any((folder / ".dvc").is_dir() for folder in (Path.cwd(), *Path.cwd().parents)):
            _wait_for(paths, locks)
        yield


def _wait_for(paths: list[Path], locks: ExitStack) -> None:
    """DVC holds its repository's lock, but while a stage runs only the locks of that stage's files."""
    from dvc.exceptions import DvcException
    from dvc.lock import LockError
    from dvc.repo import Repo
    from dvc.rwlock import rwlock

    try:
        repo = locks.enter_context(Repo())
    except DvcException:  # as in a copy without .git, where DVC runs no stage either
        return
    written, by_links = [str(path.absolute()) for path in paths], repo.config["core"].get("hardlink_lock", False)
    for attempt in count():
        try:
            with ExitStack() as both:
                both.enter_context(repo.lock)
                both.enter_context(rwlock(repo.tmp_dir, repo.fs, "scmm.run", [], written, by_links))
                locks.push(both.pop_all())
            return
        except LockError:
            if not attempt:
                say("Waiting for DVC, which is at work in this workspace.")
            time.sleep(1)
