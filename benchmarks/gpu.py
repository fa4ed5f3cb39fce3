"""The GPU tests and benchmarks, on generated data and random weights. It needs no network and no installed scmm.

python -m benchmarks.gpu                    # on the GPU
SCMM_DEVICE=cpu python -m benchmarks.gpu    # a small rehearsal
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
TIME_LIMIT = 570  # seconds
MODULES = (
    *("torch", "torchvision", "transformers", "timm", "safetensors", "numpy", "pyarrow", "tqdm", "xxhash"),
    *("filelock", "platformdirs", "pydantic", "pytest", "scipy"),
)
PARTS = {
    "Tests": ["pytest", "--noconftest", "-p", "no:cacheprovider", "-q", "tests/test_gpu.py"],
    "Training": ["benchmarks.gpu_parts", "training"],
    "Fine-tuning": ["benchmarks.gpu_parts", "finetuning"],
    "Image networks": ["benchmarks.gpu_parts", "images"],
    "Speech encoders": ["benchmarks.gpu_parts", "speech"],
}


def assemble(site: Path) -> None:
    """Lays the checkout out as an installation would."""
    packages = {name: site / name for name in ("scmm", "tests", "benchmarks")}
    packages |= {name: site / "scmm" / name for name in ("pipeline", "extractors", "models")}
    for name, target in packages.items():
        shutil.copytree(CHECKOUT / name, target, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True)
    shutil.copy(CHECKOUT / "pyproject.toml", site)


def describe_device() -> str:
    import torch

    from scmm.errors import ScmmError
    from scmm.pipeline.runtime.resources import choose_device, requested_device

    try:
        device = choose_device()
    except ScmmError as error:
        sys.exit(str(error))
    if device == "cpu" and not requested_device():
        sys.exit("PyTorch sees no GPU. For a small rehearsal on the CPU, set SCMM_DEVICE=cpu.")
    name = "A rehearsal on the CPU: no figure is a GPU's" if device == "cpu" else torch.cuda.get_device_name(device)
    return f"{name}. PyTorch {torch.__version__}, Python {sys.version.split()[0]}."


def main() -> None:
    argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter).parse_args()
    if missing := [name for name in MODULES if not find_spec(name)]:
        sys.exit(f"Install these first: {', '.join(missing)}. docs/gpu.md says how on a machine without a network.")
    started, failed = time.monotonic(), []
    with tempfile.TemporaryDirectory() as site:
        assemble(Path(site))
        sys.path.insert(0, site)
        print(describe_device())
        paths = [site, *map(os.path.abspath, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "HF_HUB_OFFLINE": "1"}
        for title, module in PARTS.items():
            print(f"\n## {title}\n", flush=True)
            command, seconds_left = [sys.executable, "-u", "-m", *module], started + TIME_LIMIT - time.monotonic()
            try:
                subprocess.run(command, cwd=site, env=environment, timeout=seconds_left, check=True)
            except subprocess.CalledProcessError:
                failed.append(title)
            except subprocess.TimeoutExpired:
                failed.append(f"{title} (out of time)")
    print(f"\n{time.monotonic() - started:.0f} s in all.", flush=True)
    sys.exit(f"Failed: {', '.join(failed)}." if failed else 0)


if __name__ == "__main__":
    main()
