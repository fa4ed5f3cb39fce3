"""Chooses where vectors are computed."""

import os
from pathlib import Path

from scmm.pipeline.extraction.choice import Choice
from scmm.pipeline.extraction.cluster import ClusterRunner
from scmm.pipeline.extraction.local import LocalRunner
from scmm.pipeline.runtime.console import say
from scmm.pipeline.runtime.environment import worker_count


def start_runner(choice: Choice, fitted: Path | None = None) -> LocalRunner | ClusterRunner:
    address = os.environ.get("RAY_ADDRESS", "").strip()
    runner = ClusterRunner(choice, address, fitted) if address else LocalRunner(choice, worker_count(), fitted)
    say(f"{choice.label}: running on {runner.place}. Licence: {choice.kind.licence or 'not stated'}.")
    return runner
