"""`scmm init`: a folder with git, DVC, dvc.yaml and params.yaml."""

import os
import shlex
import subprocess
import sys
from argparse import Namespace
from importlib.resources import files
from pathlib import Path

from scmm.errors import ScmmError
from scmm.pipeline.config.loading import make_config
from scmm.pipeline.config.recipes import Recipe, find_recipe
from scmm.pipeline.config.rendering import render_params
from scmm.pipeline.runtime.console import say

_IGNORED = ("/.venv/", "/data/", "/results/", "/dvc_plots/", "__pycache__/")
_DVC = (sys.executable, "-m", "dvc")


def run(options: Namespace) -> None:
    folder, recipe = options.folder, find_recipe(options.recipe) if options.recipe else None
    make_workspace(folder, recipe)
    if recipe:
        say(recipe.description)
    say(f"Made a workspace. Set corpus.root in its params.yaml, then: cd {shlex.quote(str(folder))} && dvc repro")
    if not recipe:
        say("For your own table, also set corpus.format to table, and a modality that it lacks to extractor: none.")


def make_workspace(folder: Path, recipe: Recipe | None = None) -> None:
    contents = {
        "dvc.yaml": files(__package__).joinpath("stages.yaml").read_text(encoding="utf-8"),
        "params.yaml": render_params(recipe.config, recipe.description) if recipe else render_params(make_config({})),
    }
    for name in contents:
        if (folder / name).exists():
            raise ScmmError(f"{folder / name} already exists, and is left as it is. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    is_new_repository = not (folder / ".git").exists()
    if is_new_repository:
        _call(folder, "git", "init", "--quiet")
    if not (folder / ".dvc").exists():
        _call(folder, *_DVC, "init", "--quiet")
        for setting in ("core.analytics", "core.check_update"):
            _call(folder, *_DVC, "config", setting, "false")
    for name, content in contents.items():
        (folder / name).write_text(content, encoding="utf-8")
    _extend_ignore_file(folder / ".gitignore")
    if is_new_repository:
        _commit(folder, [*contents, ".gitignore", ".dvcignore", ".dvc"])


def _extend_ignore_file(path: Path) -> None:
    lines = path.read_bytes().splitlines() if path.exists() else []
    lines += [pattern.encode() for pattern in _IGNORED if pattern.encode() not in lines]
    path.write_bytes(b"\n".join(lines) + b"\n")


def _commit(folder: Path, names: list[str]) -> None:
    """`dvc exp run` needs a first commit. Only these files enter it: the folder may already hold media."""
    _call(folder, "git", "add", "--", *names)
    known = subprocess.run(["git", "var", "GIT_COMMITTER_IDENT"], cwd=folder, capture_output=True).returncode == 0
    identity = () if known else ("-c", "user.name=scmm init", "-c", "user.email=scmm@localhost")
    _call(folder, "git", *identity, "commit", "--quiet", "--message", "Start an scmm workspace")
    if not known:
        say("git does not know who you are. Before `dvc exp run`, set user.name and user.email in `git config`.")


def _call(folder: Path, *command: str) -> None:
    environment = {**os.environ, "DVC_NO_ANALYTICS": "1"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise ScmmError(f"`{shlex.join(command)}` failed in {folder}: {done.stderr.strip()}")
