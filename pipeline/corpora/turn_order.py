"""Numbers the turns of a table that has no turn column: by time where times compare, and otherwise by row."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import NamedTuple


class Turn(NamedTuple):
    dialogue: Hashable
    speaker: str
    file: str
    start: float | None
    end: float | None


def turn_numbers(turns: Sequence[Turn]) -> list[int]:
    """Turns on one clock change places among themselves. Those without a time, and ties, keep the rows' order."""
    dialogues = defaultdict(list)
    for place, turn in enumerate(turns):
        dialogues[turn.dialogue].append(place)
    numbers = [0] * len(turns)
    timed = {name: [turns[n] for n in places if turns[n].start is not None] for name, places in dialogues.items()}
    spans_files = _share_a_clock([listed for listed in timed.values() if _may_share_a_clock(listed)])
    for name, places in dialogues.items():
        clocks = defaultdict(list)
        is_one_clock = spans_files and _may_share_a_clock(timed[name])
        for number, place in enumerate(places):
            numbers[place] = number
            if turns[place].start is not None and (is_one_clock or turns[place].file):
                clocks["" if is_one_clock else turns[place].file].append(place)
        for on_clock in clocks.values():
            by_time = sorted(on_clock, key=lambda place: turns[place].start or 0)
            for place, number in zip(by_time, [numbers[place] for place in on_clock], strict=True):
                numbers[place] = number
    return numbers


def _may_share_a_clock(turns: list[Turn]) -> bool:
    """With no files, a clip for each turn or a track for each speaker. Parts of a recording each have their own."""
    files = {turn.file for turn in turns}
    if len(files) < 2:
        return files == {""}
    voices = {(turn.file, turn.speaker) for turn in turns}
    is_by_speaker = len(voices) == len(files) == len({turn.speaker for turn in turns})
    return (is_by_speaker or len(files) == len(turns)) and all(turn.end is not None for turn in turns)


def _share_a_clock(dialogues: list[list[Turn]]) -> bool:
    """On one clock, turns mostly follow one another. Times within each turn's own clip all lie over one another."""
    spans = (sorted((turn.start or 0, turn.end or turn.start or 0) for turn in turns) for turns in dialogues)
    follow = [after[0] > sum(before) / 2 for listed in spans for before, after in pairwise(listed)]
    return sum(follow) > 0.7 * len(follow)
