import os
import subprocess
import sys

import pytest

from scmm.pipeline.storage.files import write_text
from scmm.pipeline.storage.held_folders import HeldFolder
from scmm.pipeline.storage.linking import link, stamps


@pytest.mark.parametrize("has_links", [True, False])
def test_a_link_has_the_same_stamps_and_outlasts_its_source(tmp_path, monkeypatch, has_links):
    def refuse(*_):
        raise OSError

    if not has_links:
        monkeypatch.setattr(os, "link", refuse)
    source, target = tmp_path / "source", tmp_path / "target"
    write_text(source / "inner/a", "old")
    (source / "b").symlink_to("inner/a")
    assert stamps(target) is None
    link(source, target)
    assert stamps(target) == stamps(source) and (target / "b").samefile(source / "b") == has_links
    write_text(source / "inner/a", "newer")
    assert stamps(target) != stamps(source) and (target / "b").read_text() == "old"


def test_a_held_folder_goes_with_its_object_or_after_its_process_is_killed(tmp_path):
    held = HeldFolder(tmp_path)
    killed = f"from {HeldFolder.__module__} import *\nheld = HeldFolder(Path())\nos._exit(0)"
    subprocess.run([sys.executable, "-c", killed], cwd=tmp_path, check=True)
    assert len(list(tmp_path.iterdir())) == 2
    HeldFolder(tmp_path)
    assert list(tmp_path.iterdir()) == [held.path]
