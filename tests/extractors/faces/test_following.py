import hashlib
import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from scmm import ScmmError
from scmm.extractors.faces import detection
from scmm.extractors.faces.detection import FaceDetector
from scmm.extractors.faces.following import Follower
from scmm.extractors.faces.options import FaceOptions
from scmm.extractors.media.picture import decode_picture
from scmm.extractors.media.span import Span
from scmm.pipeline.config.loading import make_config
from scmm.pipeline.extraction.saving import save_extractors
from scmm.pipeline.extraction.spec import choose_extractor
from tests.media import clock_frames, write_media
from tests.workspace import QUICK, text_rows

# Each pixel holds its own x and y.
FRAME = np.stack([*np.meshgrid(range(400), range(200)), np.zeros((200, 400), int)], 2)


def followed(*frames):
    """The centre and the width of each crop, given each frame's faces as (x, y, size)."""
    found = iter(frames)
    follower = Follower(lambda _: np.array(next(found), float).reshape(-1, 3))
    crops = [follower.crop(FRAME) for _ in frames]
    return [(*(crop.mean((0, 1))[:2] + 0.5), crop.shape[1]) for crop in crops]


def choice(**settings):
    return choose_extractor("video", make_config({"video": {**QUICK["video"], "faces": settings}}).video)


def test_one_face_is_followed_past_a_larger_one_and_a_frame_without_any():
    found = followed(
        [(300, 100, 20), (100, 100, 40)], [(300, 100, 60), (120, 90, 40)], [], [(300, 99, 60), (130, 90, 40)]
    )
    assert found == [(100, 100, 52), (120, 90, 52), (200, 100, 400), (130, 90, 52)]


def test_after_a_cut_the_largest_face_is_taken():
    assert followed([(50, 100, 20)], [(200, 100, 20), (300, 100, 60)])[1] == (300, 100, 78)


def test_a_crop_stays_inside_the_frame():
    assert followed([(395, 0, 40)], [(10, 100, 300)]) == [(374, 26, 52), (100, 100, 200)]


def test_the_detectors_content_is_in_the_key_and_its_path_is_not(tmp_path):
    for name, content in {"a": "one", "b": "one", "c": "two"}.items():
        (tmp_path / name).write_text(content)
    first, moved, other = (choice(detector="yunet", weights=tmp_path / name) for name in "abc")
    assert first.identity == moved.identity != other.identity
    assert choice(weights=tmp_path / "absent").identity == choice().identity != choice(detector="yunet").identity
    save_extractors(tmp_path / "saved", [[first]], SimpleNamespace(parts=[SimpleNamespace(width=6, probe=None)]))
    about = (tmp_path / "saved/extractor.json").read_text()
    assert (tmp_path / "saved" / json.loads(about)["copies"]["faces"]).read_text() == "one"
    assert str(tmp_path) not in about


def test_a_file_that_is_absent_or_not_the_detector_is_refused(tmp_path):
    with pytest.raises(ScmmError, match=r"video.faces.weights: .* does not exist"):
        choice(detector="yunet", weights=tmp_path / "a.onnx")
    (tmp_path / "a.onnx").write_text("<html>")
    with pytest.raises(ScmmError, match="is not YuNet's"):
        FaceDetector(FaceOptions(weights=tmp_path / "a.onnx"))


def test_the_detector_finds_what_opencv_finds(shared, yunet):
    import cv2

    assert hashlib.sha256(yunet.read_bytes()).hexdigest() == detection._CHECKSUM
    _, frame = next(decode_picture(min((shared / "meld-sample/output_repeated_splits_test").iterdir()), [Span()], 2))
    detector, small = FaceDetector(FaceOptions(weights=yunet)), cv2.resize(frame, (640, 360))
    _, boxes = cv2.FaceDetectorYN.create(str(yunet), "", (640, 360), 0.8).detect(small[..., ::-1].copy())
    expected = np.array([(x + w / 2, y + h / 2, max(w, h)) for x, y, w, h in boxes[:, :4]])
    np.testing.assert_allclose(detector.find(small), expected, atol=1e-3)
    np.testing.assert_allclose(detector.find(small.repeat(2, 0).repeat(2, 1)), 2 * expected, atol=1e-3)
    for size in [(1, 1), (3, 2_000), (33, 17)]:
        assert not len(detector.find(np.zeros((*size, 3), np.uint8)))


@pytest.mark.slow
def test_the_stage_crops_faces_and_keeps_frames_without_one(shared, yunet, workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    (tmp_path / "hub/checkpoints").mkdir(parents=True)
    shutil.copy(yunet, tmp_path / "hub/checkpoints")  # where a failed download says to put it
    real = min((shared / "meld-sample/output_repeated_splits_test").iterdir())
    grey = write_media(tmp_path / "a.mp4", clock_frames(1))
    rows = [row | {"video": (real, grey)[n % 2], "start": 0, "end": 0.5} for n, row in enumerate(text_rows(4))]
    workspace.table(rows, {"audio.extractor": "none", "video.faces.detector": "yunet"}).run("prepare", "extract_video")
    (height, width), without_face = workspace.features("video").vectors[:2, 3:5].tolist()
    assert height == width and without_face == [48, 64]
