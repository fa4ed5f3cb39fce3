"""pyproject.toml declares the packages that the source imports, and no others."""

import ast
import re
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

CHECKOUT = Path(__file__).parents[1]
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
PACKAGE_OF_MODULE = {
    "cv2": "opencv-python-headless",
    "fontTools": "fonttools",
    "ruamel": "ruamel.yaml",
    "sklearn": "scikit-learn",
}
NOT_IMPORTED = {"tensorboard"}  # PyTorch's writer imports it


def names(requirements):
    return {re.match(r"[\w.-]+", requirement)[0] for requirement in requirements}


EXTRAS = PROJECT["optional-dependencies"]
DECLARED = names([*PROJECT["dependencies"], *EXTRAS["ray"], *EXTRAS["tensorboard"]])


@pytest.fixture(scope="module")
def imported():
    files = [*CHECKOUT.glob("scmm/*.py")]
    files += [file for folder in ("extractors", "models", "pipeline") for file in (CHECKOUT / folder).rglob("*.py")]
    modules = set()
    for node in (node for file in files for node in ast.walk(ast.parse(file.read_bytes()))):
        if isinstance(node, ast.Import):
            modules |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            modules.add(node.module.partition(".")[0])
    third_party = modules - sys.stdlib_module_names - {"scmm"}
    return {PACKAGE_OF_MODULE.get(module, module.replace("_", "-")) for module in third_party}


@pytest.mark.slow
def test_every_imported_package_is_declared(imported):
    assert imported - DECLARED == set()


def test_every_declared_package_is_used(imported):
    assert DECLARED - imported - NOT_IMPORTED == set()


def test_every_range_has_a_floor_that_make_oldest_reads_and_holds_the_pinned_version():
    lines = (CHECKOUT / "constraints.txt").read_text().splitlines()
    pins = {canonicalize_name(pin[0]): pin[1] for line in lines if len(pin := line.split("==")) == 2}
    for written in PROJECT["dependencies"]:
        assert re.fullmatch(r"[\w.-]+>=[\w.]+(,.+)?", written)
        assert pins[canonicalize_name((required := Requirement(written)).name)] in required.specifier, written
