"""Stages as processes of their own, to be killed, interrupted or starved."""

import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress

import psutil


def start_stage(name, before="", **environment):
    """`before` is Python that runs first."""
    script = f"{before}\nfrom scmm.pipeline.cli import main\nraise SystemExit(main(['stage', '{name}']))"
    return subprocess.Popen(
        [sys.executable, "-c", script],
        env={**os.environ, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def cached_count(cache):
    for store in cache.glob("*/vectors/*/store.sqlite"):
        with suppress(sqlite3.OperationalError), closing(sqlite3.connect(store)) as database:
            return database.execute("SELECT count(*) FROM entries WHERE key != 'probe'").fetchone()[0]
    return 0


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
