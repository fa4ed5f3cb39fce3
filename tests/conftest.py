import gc
import os
import shutil
import signal
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import settings

from scmm.pipeline.runtime.resources import use_threads
from tests.ray_cluster import ray_on_loopback
from tests.workspace import Workspace

SHARED = Path(__file__).parents[2] / "shared" / "data"

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")
gc.set_threshold(20_000)  # as the command line, since the libraries have millions of objects to sweep


def pytest_collection_modifyitems(items):
    """Files of slow tests start first, so that no worker is left alone with one at the end."""
    every, slow = (Counter(item.path for item in some) for some in (items, filter(_is_slow, items)))
    items.sort(key=lambda item: -slow[item.path] / every[item.path])


def _is_slow(item):
    return item.get_closest_marker("slow") is not None


@pytest.fixture(scope="session", autouse=True)
def _clean_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("SCMM_", "DVC_", "RAY_"))]:
            patch.delenv(name)
        patch.setenv("SCMM_CACHE", str(tmp_path_factory.mktemp("session-cache")))
        patch.setenv("SCMM_DEVICE", "cpu")
        patch.setenv("SCMM_WORKERS", "2")
        patch.setenv("DVC_NO_ANALYTICS", "1")
        yield


@pytest.fixture(autouse=True)
def _one_thread_afterwards():
    """Or one test's threads would slow all later ones: on tiny tensors, they only wait for each other."""
    yield
    use_threads(1)


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("SCMM_CACHE", str(folder))
    return folder


@pytest.fixture
def heeding_ctrl_c():
    """A suite that a shell starts in the background ignores it, and so would every process that a test starts."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the real corpora are not at ../shared/data")
    return SHARED


@pytest.fixture(scope="session")
def yunet(shared):
    return shared / "yunet/face_detection_yunet_2023mar.onnx"


@pytest.fixture(scope="session")
def lr_asd(shared):
    return shared / "lr-asd/finetuning_TalkSet.model"


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Workspace(tmp_path)


@pytest.fixture(scope="session")
def small_demo(tmp_path_factory):
    """Read-only: copy it before changing it."""
    from scmm.pipeline.corpora.demo import generate_demo

    root = tmp_path_factory.mktemp("small") / "demo"
    generate_demo(root, {"train": 48, "dev": 16, "test": 16})
    return root


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The environment that joins it, and its head."""
    with ray_on_loopback(tmp_path_factory.mktemp("node")) as started:
        yield started


@pytest.fixture
def tone_whisper(monkeypatch):
    from tests.tone_speech import ToneWhisper

    stand_in = ToneWhisper()
    monkeypatch.setattr("scmm.pipeline.speech.recogniser.FastWhisper", lambda _: stand_in)
    return stand_in


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=shutil.which("chromium")) as one:
        yield one


@pytest.fixture
def open_page(browser):
    """Opens a file in Chromium, offline, or a test's own server. A script error or any other request fails the test."""
    faults, pages = [], []

    def opened(place, width=1_280, dark=False):
        is_file = isinstance(place, Path)
        own = ("file:" if is_file else place.rpartition("/")[0], "data:", "blob:")
        look = {"viewport": {"width": width, "height": 720}, "color_scheme": "dark" if dark else "light"}
        pages.append(page := browser.new_page(offline=is_file, **look))
        page.on("pageerror", faults.append)
        page.on("request", lambda one: one.url.startswith(own) or faults.append(one.url))
        page.goto(place.absolute().as_uri() if is_file else place)
        return page

    yield opened
    for page in pages:
        page.close()
    assert faults == []
