"""Tracks and the choice among them, with stand-ins for both networks."""

import numpy as np
import pytest

from scmm.extractors.faces.speaker import speaker_boxes
from scmm.extractors.faces.tracking import Track, Tracker, Tracks

SIDE = 40


def frame_of(background, *faces):
    """A face is a square at this x, whose grey is 200 or more."""
    frame = np.full((120, 400, 3), background, np.uint8)
    for x, grey in faces:
        frame[40:80, x - SIDE // 2 : x + SIDE // 2] = grey
    return frame


def tracked(frames):
    def find(frame):
        searched.append(frame)
        edges = np.flatnonzero(np.diff(frame[60, :, 0] >= 200, prepend=False)).reshape(-1, 2)
        return np.reshape([(pair.mean(), 60, SIDE) for pair in edges], (-1, 3))

    def talking(mouths, first):
        held.append(len(mouths))
        return (mouths[:, 56, 56] == 250).astype(float)

    searched, held, tracker = [], [], Tracker(find, talking)
    for frame in frames:
        tracker.add(frame)
    tracker.finish()
    return Tracks(tracker.tracks, tracker.count, True), len(searched), max(held, default=0)


def test_two_moving_faces_keep_their_tracks_through_a_long_shot_of_which_little_is_held():
    tracks, searched, held = tracked(frame_of(50, (30 + n // 2, 250), (370 - n // 2, 200)) for n in range(260))
    left, right = tracks.faces
    assert left.frames == right.frames == range(260) and (set(left.talking), set(right.talking)) == ({1}, {0})
    np.testing.assert_allclose(np.array(left.boxes)[:, 0], 30 + np.arange(260) / 2, atol=1.5)
    assert searched < 260 / 4 and held == 100


def test_a_cut_ends_every_track_at_its_very_frame_and_the_speaker_is_found_again():
    shots = [(50, (100, 250), (300, 200))] * 23 + [(120, (100, 200))] * 14 + [(20, (100, 200), (300, 250))] * 18
    tracks, _, _ = tracked(frame_of(*shot) for shot in shots)
    assert [face.frames for face in tracks.faces] == [range(23)] * 2 + [range(23, 37)] + [range(37, 55)] * 2
    assert {frame: box[0] for frame, box in speaker_boxes(tracks).items()} == dict.fromkeys(
        range(23), 100
    ) | dict.fromkeys(range(37, 55), 300)


def test_a_face_may_hide_for_a_moment_and_one_seen_once_is_none():
    tracks, _, _ = tracked(frame_of(50, *[(100, 250)] * (not 8 < n < 17), *[(300, 200)] * (n == 25)) for n in range(40))
    assert [face.frames for face in tracks.faces] == [range(40)]
    assert Tracks.from_bytes(tracks.to_bytes()) == tracks


@pytest.mark.parametrize(
    ("talking", "chosen"),
    [
        ([(0, [0.9] * 20), (0, [0.6] * 20)], {0}),  # both talk, and one more
        ([(0, [0.4] * 50), (0, [0.1] * 50)], set()),  # nobody does
        ([(0, [0.9] * 50), (50, [0.9] * 5 + [0] * 20)], {0}),  # a listener laughs in the next shot
        ([(0, [0.9] * 20), (20, [0.9] * 30)], {0, 1}),
        ([(0, [0.9] * 3)], {0}),  # a clip of one short word
        ([], set()),
    ],
)
def test_who_is_taken_for_the_speaker(talking, chosen):
    faces = [Track(first, [[number, 0, 0]] * len(scores), scores) for number, (first, scores) in enumerate(talking)]
    tracks = Tracks(faces, max((face.frames.stop for face in faces), default=9), True)
    assert {box[0] for box in speaker_boxes(tracks).values()} == chosen
