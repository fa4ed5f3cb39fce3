"""The GPU tests and benchmarks, on generated data and random weights. It needs no network and no installed scmm.

python -m benchmarks.gpu                    # on the GPU
python -m benchmarks.gpu stages study       # only these parts
SCMM_DEVICE=cpu python -m benchmarks.gpu    # a small rehearsal
"""

import argparse
import getpass
import os
import platform
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import tomllib
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from benchmarks.gpu_use import SAMPLES, ask_nvidia_smi, gpu_use, sampling

CHECKOUT = Path(__file__).parents[1]
TIME_LIMIT = 560  # seconds, which the chosen parts share
_LINES_OF_A_FAILURE = 150
PACKAGES = {  # and the modules that they bring
    name: name.replace("-", "_")
    for name in (
        *("anyascii", "av", "chardet", "filelock", "fonttools", "ftfy", "huggingface-hub", "jinja2", "markupsafe"),
        *("matplotlib", "numpy", "pandas", "peft", "platformdirs", "psutil", "pyarrow", "pydantic", "pytest"),
        *("rapidfuzz", "ruamel.yaml", "safetensors", "scipy", "soxr", "tabulate", "threadpoolctl", "timm", "torch"),
        *("torchvision", "tqdm", "transformers", "xxhash"),
    )
} | {"fonttools": "fontTools", "opencv-python-headless": "cv2", "scikit-learn": "sklearn"}


class Part(NamedTuple):
    title: str
    share: int  # of the time
    command: str


PARTS = {
    "stages": Part("Every stage, from 720p clips", 11, "benchmarks.gpu_stages"),
    "study": Part("A study, in turn and side by side", 20, "benchmarks.gpu_study"),
    "llm": Part("The language model", 6, "benchmarks.gpu_llm"),
    "epochs": Part("Epochs and encoders", 8, "benchmarks.gpu_parts"),
    "tests": Part(
        "Tests", 11, "pytest --noconftest -p no:cacheprovider -q --tb=short --basetemp=tmp tests/test_gpu.py"
    ),
}


class Report:
    """Goes to the screen and to a file as it is written, without the paths that could name the user."""

    def __init__(self, file: Path, site: Path) -> None:
        self.file = file
        places = {site: ".", CHECKOUT: ".", sys.prefix: "PYTHON", sys.base_prefix: "PYTHON", Path.home(): "~"}
        self.hidden = sorted(((str(path), name) for path, name in places.items()), key=lambda pair: -len(pair[0]))
        with suppress(KeyError, OSError):  # a container's user may have no name
            self.hidden.append((f"/{getpass.getuser()}/", "/USER/"))
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("")

    def add(self, text: str) -> None:
        for path, name in self.hidden:
            text = text.replace(path, name) if path != "/" else text
        with self.file.open("a", encoding="utf-8") as file:
            print(text, file=file)
        print(text, flush=True)


def assemble(site: Path) -> None:
    """Lays the checkout out as an installation would."""
    packages = {name: site / name for name in ("scmm", "tests", "benchmarks")}
    packages |= {name: site / "scmm" / name for name in ("pipeline", "extractors", "models")}
    for name, target in packages.items():
        shutil.copytree(CHECKOUT / name, target, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True)
    release = tomllib.loads(Path(shutil.copy(CHECKOUT / "pyproject.toml", site)).read_text())["project"]["version"]
    (record := site / f"scmm-{release}.dist-info").mkdir()
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: scmm\nVersion: {release}\n")


def one_device() -> str:
    from scmm.errors import ScmmError
    from scmm.pipeline.runtime.resources import choose_device

    try:
        device = choose_device()
    except ScmmError as error:
        sys.exit(str(error))
    if device == "cpu" and not os.environ.get("SCMM_DEVICE", "").strip():
        sys.exit("PyTorch sees no GPU. For a small rehearsal on the CPU, set SCMM_DEVICE=cpu.")
    return "cuda:0" if device == "cuda" else device


def describe_machine(device: str, report: Report) -> str | None:
    """Returns nvidia-smi's name for the GPU, whose numbers are not PyTorch's."""
    import psutil
    import torch

    from scmm.pipeline.runtime.resources import worker_count

    gpu, name = None, "A rehearsal on the CPU: no figure is a GPU's"
    if device != "cpu":
        card = torch.cuda.get_device_properties(device)
        gpu = f"GPU-{card.uuid}"
        name = f"{card.name}, {card.total_memory / 2**30:.0f} GiB, one of {torch.cuda.device_count()}"
        name += f". Driver {ask_nvidia_smi(gpu, 'driver_version') or 'unknown'}, CUDA {torch.version.cuda}"
    memory = psutil.virtual_memory().total / 2**30
    report.add(f"# scmm on a GPU\n\n{name}. {worker_count()} cores, {memory:.0f} GiB, {platform.platform()}.\n")
    report.add(f"Python {platform.python_version()}, {', '.join(map(_with_version, ['scmm', *PACKAGES]))}.")
    return gpu


def run_part(command: list[str], site: Path, environment: dict[str, str], seconds: float, report: Report) -> str:
    """Why it failed, if it did. Its standard output is reported, and after a failure the end of its other output."""
    with (log := site / "log.txt").open("w") as errors:
        process = subprocess.Popen(
            command, cwd=site, env=environment, stdout=subprocess.PIPE, stderr=errors, start_new_session=True
        )
    relay = threading.Thread(target=_relay, args=(process, report), daemon=True)
    relay.start()
    try:
        failure = f"exit code {process.returncode}" if process.wait(seconds) else ""
    except subprocess.TimeoutExpired:
        failure = f"out of time after {seconds:.0f} s"
        _show_where_it_hangs(process.pid)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    relay.join(2)
    if failure:
        last = "\n".join(log.read_text(errors="replace").splitlines()[-_LINES_OF_A_FAILURE:])
        report.add(f"\n**Failed: {failure}.**\n\n```\n{last}\n```")
    return failure


def _relay(process: subprocess.Popen, report: Report) -> None:
    for line in process.stdout:
        report.add(line.decode(errors="replace").rstrip())


def _show_where_it_hangs(pid: int) -> None:
    """Python's fault handler prints a traceback: of the part's first child, which may be a stage, and of the part."""
    import psutil

    with suppress(psutil.Error):
        for process in (*psutil.Process(pid).children()[:1], psutil.Process(pid)):
            process.send_signal(signal.SIGABRT)
            time.sleep(0.5)


def _with_version(package: str) -> str:
    try:
        return f"{package} {version(package)}"
    except PackageNotFoundError:  # its module came with another package
        return package


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; default: all")
    parser.add_argument("--output", type=Path, default=Path("gpu-report.md"), help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=TIME_LIMIT, help="that the parts share; default: %(default)s")
    parser.add_argument("--epochs", type=int, default=2, help="of each training in the study; default: %(default)s")
    options = parser.parse_args()
    for name in (name for name in options.parts if name not in PARTS):
        parser.error(f'there is no part "{name}". The choices are: {", ".join(PARTS)}.')
    if options.epochs < 1 or not options.seconds > 0:
        parser.error("--epochs and --seconds must be above 0.")
    return options


def main() -> None:
    options, started, failed = _options(), time.time(), []
    if missing := [name for name, module in PACKAGES.items() if not find_spec(module.partition(".")[0])]:
        sys.exit(f"Install these first: {' '.join(missing)}. docs/gpu.md says how on a machine without a network.")
    parts = {name: PARTS[name] for name in options.parts or PARTS}
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a part that is aborted would leave gigabytes
    with tempfile.TemporaryDirectory() as folder:
        assemble(site := Path(folder))
        sys.path.insert(0, folder)
        device = one_device()
        try:
            report = Report(options.output, site)
        except OSError as error:
            sys.exit(f"Cannot write {options.output} ({error.strerror}). Name another file with --output.")
        paths = [folder, *map(os.path.abspath, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "PYTHONFAULTHANDLER": "1"}
        environment |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        environment.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # or on a busy machine a part runs out of time
        environment |= {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": "", "HF_HUB_OFFLINE": "1"}
        environment |= {"SCMM_DEVICE": device, "SCMM_CACHE": str(site / "cache"), "RAY_ADDRESS": "", "DVC_ROOT": ""}
        with sampling(describe_machine(device, report), site / SAMPLES):
            for name, part in parts.items():
                report.add(f"\n## {part.title}\n")
                command = [sys.executable, "-m", *part.command.split(), *[str(options.epochs)] * (name == "study")]
                seconds, begun = options.seconds * part.share / sum(one.share for one in parts.values()), time.time()
                if failure := run_part(command, site, environment, seconds, report):
                    failed.append(f"{name} ({failure})")
                report.add(f"\n{time.time() - begun:.0f} s. GPU: {gpu_use(begun, time.time(), site / SAMPLES)}.")
        verdict = f"Failed: {', '.join(failed)}." if failed else "Every part passed."
        report.add(f"\n{time.time() - started:.0f} s in all. {verdict}")
    print(f"This report is in {options.output}.")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
