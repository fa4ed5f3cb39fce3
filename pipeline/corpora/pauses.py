"""Cuts a long conversation where it pauses."""

from itertools import pairwise

from scmm.pipeline.artifacts.manifest import Utterance


def cut_at_pauses(turns: list[Utterance], longest: int) -> list[list[Utterance]]:
    """Parts of at most `longest` turns, in order. Each cut is at the longest pause of the middle half."""
    if len(turns) <= longest:
        return [turns]
    pauses, margin = [_pause(*pair) for pair in pairwise(turns)], max(1, len(turns) // 4)
    cut = max(range(margin, len(turns) - margin + 1), key=lambda n: (pauses[n - 1], -abs(2 * n - len(turns))))
    return cut_at_pauses(turns[:cut], longest) + cut_at_pauses(turns[cut:], longest)


def _pause(first: Utterance, second: Utterance) -> float:
    before, after = first.clips.get("audio"), second.clips.get("audio")
    return (after.span.start or 0) - (before.span.end or 0) if before and after else 0
