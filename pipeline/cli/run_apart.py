"""The process behind `scmm.run`. It runs the stages in a draft, and then links their outputs into the workspace.

So a run that fails or is killed leaves the workspace as it was, and DVC can be at work there meanwhile.
"""

import filecmp
import json
import multiprocessing
import pickle
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from ruamel.yaml import YAML

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.folders import DRAFT, RUN_SETTINGS, SCRATCH, Folders
from scmm.pipeline.cli.stage import ALWAYS_RUN
from scmm.pipeline.runtime.console import say
from scmm.pipeline.runtime.dvc_lock import without_dvc
from scmm.pipeline.runtime.resources import sweep_rarely
from scmm.pipeline.runtime.spinning import spin_only_when_quiet
from scmm.pipeline.stages import run_stage
from scmm.pipeline.storage.files import read_json, remove, write_json, write_text
from scmm.pipeline.storage.hashing import digest
from scmm.pipeline.storage.linking import link, stamps
from scmm.pipeline.storage.replay import run_or_replay
from scmm.pipeline.storage.walking import walk

SETTINGS, FAILURE = "settings.json", "failure.pickle"  # in the caller's folder under SCRATCH
INTERRUPTED = 130
_STATES = SCRATCH / "stages.json"  # of the stages whose outputs were last put in the workspace
_FOLDERS = Folders.under(DRAFT)


@cache
def declared_stages() -> dict[str, dict[str, Any]]:
    """As in dvc.yaml, in the order in which they run."""
    return YAML(typ="safe", pure=True).load(Path(__file__).with_name("stages.yaml"))["stages"]


def all_outputs() -> list[Path]:
    return [output for stage in declared_stages() for output in _outputs(stage)]


def _outputs(stage: str) -> list[Path]:
    return list(map(Path, declared_stages()[stage]["outs"]))


def _run(kept: Path) -> None:
    lock = FileLock(SCRATCH / "lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        say("Waiting for another scmm.run in this workspace.")
        lock.acquire()
    try:
        remove(DRAFT)
        if not Path("params.yaml").exists():
            from scmm.pipeline.cli.init import make_workspace

            make_workspace(Path.cwd())
            say(f"Made a workspace in {Path.cwd()}. Its params.yaml has the defaults, and not this run's settings.")
        states = _run_in_draft(read_json(kept / SETTINGS), kept)
        _publish(states)
        for member in list(DRAFT.iterdir()):
            member.rename(kept / member.name)
    finally:
        remove(DRAFT)
        lock.release()


def _run_in_draft(settings: dict[str, Any], kept: Path) -> dict[str, str]:
    record = SCRATCH / f"prepared-{digest(settings)}.zip"
    for other in set(SCRATCH.glob("prepared-*.zip")) - {record}:
        other.unlink()
    _in_a_fork(partial(run_or_replay, partial(_prepare, settings), [DRAFT], record), "prepare", kept)
    _keep_unchanged_files()
    before, states = {}, {}
    with suppress(ScmmError):  # without it, every stage runs
        before = read_json(_STATES)
    for stage in (stage for stage in declared_stages() if stage not in ALWAYS_RUN):
        with suppress(OSError):  # they are absent, or DVC is replacing them
            for output in _outputs(stage):
                link(output, DRAFT / output)
        if _state(stage, settings) == before.get(stage):
            say(f"{stage}: nothing has changed.")
        else:
            for output in _outputs(stage):
                remove(DRAFT / output)
            import_module(f"scmm.pipeline.stages.{stage.partition('_')[0]}")  # so that the forks share its libraries
            _in_a_fork(partial(run_stage, stage, _config(settings), _FOLDERS), stage, kept)
        states[stage] = _state(stage, settings)
    return states


def _config(settings: dict[str, Any]) -> Any:
    from scmm.pipeline.config.loading import make_config  # a run with nothing to do needs no pydantic

    return make_config(settings)


def _prepare(settings: dict[str, Any]) -> None:
    from scmm.pipeline.config.rendering import render_params

    config = _config(settings)
    for stage in ALWAYS_RUN:
        run_stage(stage, config, _FOLDERS)
    # DVC never writes this mark. So it runs every stage again, even if `dvc commit` has recorded these outputs.
    for file in walk(_FOLDERS.fingerprints):
        write_json(file, read_json(file) | {"by": "scmm.run"})
    write_text(DRAFT / RUN_SETTINGS, render_params(config, "What scmm.run last ran here. `dvc repro` removes it."))


def _keep_unchanged_files() -> None:
    """They keep their stamps, by which the later stages are found to be up to date."""
    for file in list(walk(DRAFT)):
        with suppress(OSError):
            link(file.relative_to(DRAFT), earlier := SCRATCH / "earlier")
            if filecmp.cmp(earlier, file, shallow=False):
                earlier.replace(file)
            remove(earlier)


def _state(stage: str, settings: dict[str, Any]) -> str:
    """Covers what DVC would look at."""
    declared = declared_stages()[stage]
    files = [stamps(DRAFT / path) for path in (*declared["deps"], *declared["outs"])]
    return digest([json.dumps([settings[section] for section in declared["params"]]), files])


def _publish(states: dict[str, str]) -> None:
    def changed() -> list[Path]:
        return [output for output in all_outputs() if stamps(output) != stamps(DRAFT / output)]

    if changed():
        with without_dvc(all_outputs()):
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # the rest takes an instant
            # The fingerprints go last and come first, so that `kill -9` leaves no output beside another run's mark.
            for output in reversed(outputs := changed()):
                remove(output)
            for output in outputs:
                link(DRAFT / output, output)
    write_json(_STATES, states)


def _in_a_fork(work: Callable[[], None], name: str, kept: Path) -> None:
    """As under DVC, a stage leaves the next no threads, no state of the GPU and no memory in use."""
    process = multiprocessing.get_context("fork").Process(target=_reporting, args=(work, kept))
    process.start()
    try:
        process.join()
    except KeyboardInterrupt:
        process.join()  # it has had the signal too, and stores what it has finished
        raise
    if (code := process.exitcode) == INTERRUPTED or (kept / FAILURE).exists():
        sys.exit(code)
    if code:
        raise ScmmError(
            f"The stage {name} died (exit code {code}). If memory ran out, lower SCMM_WORKERS or train.batch_size, "
            "and run again: finished work is kept."
        )


def _reporting(work: Callable[[], None], kept: Path) -> None:
    try:
        work()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except Exception as error:
        from scmm.pipeline.runtime.pool import portable_error

        (kept / FAILURE).write_bytes(pickle.dumps(portable_error(error)))
        sys.exit(1)


def _stop(*_: object) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends it, and then the caller passes it on
    raise KeyboardInterrupt


if __name__ == "__main__":
    sweep_rarely()
    spin_only_when_quiet()
    signal.signal(signal.SIGINT, _stop)
    _reporting(partial(_run, SCRATCH / sys.argv[1]), SCRATCH / sys.argv[1])
