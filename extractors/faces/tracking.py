"""Follows every face through a clip, shot by shot, and scores in each frame whether it is talking."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from scmm.extractors.download import fetch
from scmm.extractors.faces.options import FaceOptions

TRACK_VERSION = 1  # in the cache's keys: raise it when the same clip gives other tracks or scores
FPS = 25  # that LR-ASD reads
CONFIDENCE = 0.6  # of the detector. It is low, since people often talk in profile.
_WEIGHTS = (
    "https://raw.githubusercontent.com/Junhua-Liao/LR-ASD/1b6dcd2d8fc2895683de6508ec6294ec47d388ca"
    "/weight/finetuning_TalkSet.model"
)
_CHECKSUM = "6b4ef53694e874e96cf630198dc479c78aebb3993bbf166aee3d926dfe7d9342"
# In frames: between two detections, the most that are held and scored at once, and the longest that a face may hide.
_STRIDE, _HELD, _LONGEST_GAP = 5, 100, 15
_SMALLEST_FACE = 0.04  # of the frame's shorter side; no mouth can be made out in a smaller one
_REACH = 0.7  # how far a face may move between two detections, in sides of the face
_LONGEST_SIDE = 1_280  # pixels of the frames that are held
# A cut changes the mean colour of the frame's cells by this much, and by this many times as much as just before.
_CUT, _SUDDEN = 12, 3
# LR-ASD's crop: its side in pixels, and then its side and how far down its centre is, in sides of the face.
_MOUTH_PIXELS, _MOUTH_SIDE, _MOUTH_DROP = 112, 0.7, 0.2


def locate_speaking_weights(options: FaceOptions) -> Path:
    return options.speaking_weights or fetch(_WEIGHTS, _CHECKSUM, "video.faces.speaking_weights")


@dataclass
class Track:
    """One face within one shot, in consecutive frames."""

    first: int
    boxes: list[list[float]] = field(default_factory=list)  # the centre's x and y, and the side, in the frame's pixels
    talking: list[float] = field(default_factory=list)  # probabilities

    @property
    def frames(self) -> range:
        return range(self.first, self.first + len(self.boxes))


@dataclass(frozen=True)
class Tracks:
    """A clip's."""

    faces: list[Track]
    frames: int
    has_sound: bool

    def to_bytes(self) -> bytes:
        return json.dumps([[vars(face) for face in self.faces], self.frames, self.has_sound]).encode()

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Tracks":
        faces, frames, has_sound = json.loads(stored)
        return cls([Track(**face) for face in faces], frames, has_sound)


@dataclass
class _Sightings:
    """A face's detections among the held frames, and the track that they continue."""

    frames: list[int]
    boxes: list[np.ndarray]
    track: Track | None = None


class Tracker:
    """Takes one clip's frames in order, at FPS. However long the clip is, it holds only a few seconds of it."""

    def __init__(
        self, find: Callable[[np.ndarray], np.ndarray], talking: Callable[[np.ndarray, int], np.ndarray]
    ) -> None:
        """`find` gives a frame's boxes, and `talking` scores a face's crops, given the number of their first frame."""
        self.find, self.talking = find, talking
        self.tracks: list[Track] = []
        self.count = 0
        self._greys: list[tuple[np.ndarray, float]] = []  # each held frame, and its scale
        self._faces: list[_Sightings] = []
        self._latest: np.ndarray | None = None
        self._cells: np.ndarray | None = None
        self._changes, self._detected = (0.0, 0.0), -1

    def add(self, frame: np.ndarray) -> None:
        import cv2

        if self._is_a_cut(frame):
            self.finish()
        elif len(self._greys) == _HELD:
            self._score_held()
        grey, scale = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), min(1, _LONGEST_SIDE / max(frame.shape[:2]))
        if scale < 1:
            grey = cv2.resize(
                grey, [max(1, round(side * scale)) for side in grey.shape[::-1]], None, 0, 0, cv2.INTER_AREA
            )
        self._greys.append((grey, scale))
        self._latest, self.count = frame, self.count + 1
        if (len(self._greys) - 1) % _STRIDE == 0:
            self._detect()

    def finish(self) -> None:
        """Ends the shot."""
        if self._greys:
            self._score_held()
        self._faces = []

    def _is_a_cut(self, frame: np.ndarray) -> bool:
        import cv2

        step = max(1, min(frame.shape[:2]) // 72)
        cells = cv2.resize(frame[::step, ::step], (32, 18), interpolation=cv2.INTER_AREA).astype(np.float32)
        change = 0.0 if self._cells is None else float(np.abs(cells - self._cells).mean())
        before = max(self._changes)  # of two, since a frame may be repeated
        self._cells, self._changes = cells, (self._changes[1], change)
        return change > max(_CUT, _SUDDEN * before)

    def _detect(self) -> None:
        """Gives each box in the latest frame to the nearest face within reach, or to a new one."""
        from scipy.optimize import linear_sum_assignment

        assert self._latest is not None
        self._detected = now = self.count - 1
        boxes = self.find(self._latest)
        boxes = boxes[boxes[:, 2] >= _SMALLEST_FACE * min(self._latest.shape[:2])]
        recent = [face for face in self._faces if now - face.frames[-1] <= _LONGEST_GAP]
        last = np.reshape([face.boxes[-1] for face in recent], (-1, 1, 3))
        distances = np.linalg.norm(last - boxes, axis=2) / last[..., 2]  # a change of size counts too
        pairs = zip(*linear_sum_assignment(np.minimum(distances, _REACH)), strict=True)
        owners = {box: recent[face] for face, box in pairs if distances[face, box] < _REACH}
        for number, box in enumerate(boxes):
            if number not in owners:
                self._faces.append(_Sightings([], []))
            owner = owners.get(number) or self._faces[-1]
            owner.frames.append(now)
            owner.boxes.append(box)

    def _score_held(self) -> None:
        if self._detected < self.count - 1:
            self._detect()
        first_held, in_view = self.count - len(self._greys), []
        for face in self._faces:
            frames = np.arange(max(first_held, face.frames[0]), face.frames[-1] + 1)
            if len(face.frames) > 1:  # a face that is seen once is usually none
                face.track = self._extended(face, frames, first_held)
            if face.frames[-1] == self.count - 1:
                in_view.append(_Sightings(face.frames[-1:], face.boxes[-1:], face.track))
        self._faces, self._greys = in_view, []

    def _extended(self, face: _Sightings, frames: np.ndarray, first_held: int) -> Track:
        from scipy.ndimage import uniform_filter1d

        boxes = np.column_stack([np.interp(frames, face.frames, values) for values in np.transpose(face.boxes)])
        boxes = uniform_filter1d(boxes, 2 * _STRIDE + 1, axis=0, mode="nearest")  # the detector's jitter is no motion
        mouths = [
            _mouth(box, *self._greys[frame - first_held]) for frame, box in zip(frames.tolist(), boxes, strict=True)
        ]
        if not (track := face.track):
            self.tracks.append(track := Track(int(frames[0])))
        track.boxes += boxes.round(1).tolist()
        track.talking += self.talking(np.stack(mouths), int(frames[0])).astype(float).round(3).tolist()
        return track


def _mouth(box: np.ndarray, grey: np.ndarray, scale: float) -> np.ndarray:
    import cv2

    x, y, side = (scale * box).tolist()
    pixels = max(1, round(_MOUTH_SIDE * side))
    patch = cv2.getRectSubPix(grey, (pixels, pixels), (x, y + _MOUTH_DROP * side))
    return cv2.resize(patch, (_MOUTH_PIXELS, _MOUTH_PIXELS), interpolation=cv2.INTER_AREA)
