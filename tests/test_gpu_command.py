import os
import subprocess
import sys

import pytest

from benchmarks.gpu import CHECKOUT

pytestmark = pytest.mark.slow


def python(*arguments, **environment):
    environment = os.environ | environment
    return subprocess.run([sys.executable, *arguments], cwd=CHECKOUT, env=environment, capture_output=True, text=True)


def test_it_refuses_without_a_gpu():
    done = python("-m", "benchmarks.gpu", SCMM_DEVICE="", CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 1 and done.stdout == ""
    assert done.stderr.strip().endswith("PyTorch sees no GPU. For a small rehearsal on the CPU, set SCMM_DEVICE=cpu.")


def test_its_tests_and_benchmarks_load_without_the_packages_that_it_does_not_ask_for():
    absent = ["av", "soxr", "dvc", "hypothesis", "ruamel", "chardet", "ftfy", "pooch", "ray", "torch_geometric"]
    absent += ["onnx", "onnxruntime"]
    done = python("-c", f"import sys; sys.modules.update(dict.fromkeys({absent})); import tests.test_gpu")
    assert done.returncode == 0, done.stderr
