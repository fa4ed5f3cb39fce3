"""A cache that the members of a Unix group share."""

import os
import stat
import tempfile
import traceback
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from scmm.errors import ScmmError
from scmm.pipeline.storage.entries import list_entries, remove_entry, use_entry
from scmm.pipeline.storage.store import Store
from scmm.pipeline.storage.tensors import load_checkpoint, save_checkpoint

GROUP, ANN, BOB = 61_000, 61_001, 61_002
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")


def fill(name):
    """One of each kind of file, as the pipeline and the libraries write them."""
    with use_entry("vectors", "key", name) as folder, Store(folder) as store:
        store.put(name, b"vector")
    with use_entry("fitted", "key", name, exclusive=True) as folder:
        save_checkpoint(folder / "scratch/checkpoint.safetensors", {"by": name})
        (folder / "weights").mkdir(exist_ok=True)
        save_file({name: torch.ones(1)}, folder / "weights/model.safetensors")


def as_member(user, action, umask=0o002):
    if (child := os.fork()) == 0:
        try:
            os.setgroups([GROUP]), os.setgid(user), os.setuid(user), os.umask(umask)
            action()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


@pytest.fixture
def shared(monkeypatch):
    """Outside pytest's folders, which only their owner may enter."""
    fill("first")  # every module is then imported, wherever Python is installed
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, 0, GROUP), Path(folder).chmod(0o2770)
        monkeypatch.setenv("SCMM_CACHE", folder)
        yield


@pytest.mark.parametrize("umask", [0o002, 0o007, 0o022, 0o077])
def test_every_file_and_folder_follows_the_umask(cache, umask):
    before = os.umask(umask)
    try:
        fill("ann")
    finally:
        os.umask(before)
    made = list((cache / "v1").rglob("*"))
    assert {path.suffix for path in made} == {"", ".lock", ".sqlite", ".txt", ".safetensors"}
    for path in made:
        assert stat.S_IMODE(path.stat().st_mode) == (0o777 if path.is_dir() else 0o666) & ~umask, path


@as_root
def test_a_second_member_reads_adds_and_prunes(shared):
    def second():
        with use_entry("fitted", "key", "bob", exclusive=True) as folder:
            assert load_checkpoint(folder / "scratch/checkpoint.safetensors") == {"by": "ann"}
            assert list(load_file(folder / "weights/model.safetensors")) == ["ann"]
        fill("bob")
        with use_entry("vectors", "key", "bob") as folder, Store(folder) as store:
            assert store.get(["ann", "bob"]) == {"ann": b"vector", "bob": b"vector"}
        assert list(map(remove_entry, list_entries())) == [True, True]

    as_member(ANN, lambda: fill("ann"))
    as_member(BOB, second)


@as_root
def test_a_cache_that_was_not_made_for_the_group_says_how_to_share_it(shared):
    def second():
        with pytest.raises(ScmmError, match=r"chmod -R g\+rwX.*umask 002"):
            fill("bob")

    as_member(ANN, lambda: fill("ann"), umask=0o022)
    as_member(BOB, second)
