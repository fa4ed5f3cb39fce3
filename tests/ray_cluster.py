"""A Ray cluster of this machine alone, on loopback. It has a home, a folder and a cache of its own."""

import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil

_HEAD = """
import sys, ray
context = ray.init(num_cpus=2, num_gpus=0, include_dashboard=False, object_store_memory=200_000_000,
                   _node_ip_address="127.0.0.1", _temp_dir=sys.argv[1])
print(context.address_info["gcs_address"], flush=True)
sys.stdin.read()
ray.shutdown()
"""
# With the second, Ray keeps to loopback rather than ask the network for this machine's address.
PRIVATE = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
PRIVATE |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
PRIVATE |= {"RAY_worker_niceness": "0"}  # or on a busy machine its workers would hardly run


@contextmanager
def ray_on_loopback(home):
    from huggingface_hub.constants import HF_HOME

    # Without this file, Ray's head asks the clouds' metadata addresses where it runs, even with statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    node = {"HOME": str(home), "HF_HOME": HF_HOME, "SCMM_CACHE": str(home / "cache")}
    node["KILL_ONCE"] = str(home / "killed")  # for a plugin that looks
    with (
        tempfile.TemporaryDirectory() as folder,  # pytest's own is too long for a socket's name
        subprocess.Popen(
            [sys.executable, "-c", _HEAD, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=home,
            env={**os.environ, **PRIVATE, **node},
        ) as head,
    ):
        address = head.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        yield {"RAY_ADDRESS": address, **PRIVATE}, psutil.Process(head.pid)
        assert not list(Path(folder).glob("*/scmm-*"))
    assert not (home / "cache").exists()  # only the driver writes the cache
