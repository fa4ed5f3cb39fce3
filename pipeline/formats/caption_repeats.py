"""Captions show the same words again to highlight, add or scroll them. Each saying is to count once."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from scmm.pipeline.formats.captions import MARKUP, VOICE, Caption, visible

# In seconds: YouTube's repeat of a finished line, a gap that only redraws the screen, and one between two words.
_FLASH, _REDRAW, _PAUSE = 0.011, 0.25, 2.0
_ROLL_UP_ROWS = 4
_KARAOKE_TIME = re.compile(r"(?<=<)\d[\d:.,]*|(?<=\\[kK])[fo]?\d+")


def without_repeats(captions: list[Caption]) -> list[Caption]:
    """They must be in order of time."""
    captions = [one for run in _highlight_runs(captions) for one in ([_merged(run)] if _is_highlighted(run) else run)]
    return list(_grown(_unrolled([one for one in _without_flashes(captions) if one.text])))


def _merged(run: list[Caption]) -> Caption:
    lines, numbers = max(run, key=lambda one: len(one.text)).lines, (number for one in run for number in one.numbers)
    return Caption(run[0].start, max(one.end for one in run), lines, tuple(numbers))


def _style(caption: Caption) -> str:
    return _KARAOKE_TIME.sub("0", VOICE.sub("", " ".join(caption.lines)).replace("</v>", ""))


def _marks_a_word(style: str) -> bool:
    """Markup around a whole line tells of its speaker or place instead. Whisper underlines even a lone word."""
    return "<u>" in style or "{\\k" in style or sum(bool(part.strip()) for part in MARKUP.split(style)) > 1


def _highlight_runs(captions: list[Caption]) -> Iterator[list[Caption]]:
    """Captions of one text, until a highlight comes round again: then the line is said anew."""
    run: list[Caption] = []
    seen: set[str] = set()
    was_marked = False
    for caption in captions:
        is_marked = _marks_a_word(style := _style(caption))
        if run:
            # Between two words nothing is marked, and some versions of WhisperX leave the speaker out.
            is_same = caption.text == run[0].text or (not is_marked and run[0].text.endswith(f"]: {caption.text}"))
            is_next = style not in seen if is_marked else was_marked
            is_near = caption.start - run[-1].end <= (_PAUSE if MARKUP.search(style) else _REDRAW)
            if not (is_same and is_next and is_near and caption.voices == run[0].voices):
                yield run
                run, seen = [], set()
        run.append(caption)
        seen.add(style)
        was_marked = is_marked
    if run:
        yield run


def _is_highlighted(run: list[Caption]) -> bool:
    styles = {style for style in map(_style, run) if MARKUP.search(style)}
    tags = {tag.lower() for style in styles for tag in MARKUP.findall(style)}
    if tags == {"<i>", "</i>"} and len(run[0].text.split()) > 2:  # a line may be repeated with another stress
        return len(styles) > 2
    return len(styles) > 1 or "<u>" in tags


def _without_top(caption: Caption, rows: int) -> Caption:
    return replace(caption, lines=[line for line in caption.lines if visible(line)][rows:]) if rows else caption


def _without_flashes(captions: list[Caption]) -> Iterator[Caption]:
    """YouTube's automatic captions repeat each line: for 10 ms alone, and then above the next line."""
    shown: list[str] = []
    carried: list[str] = []
    for caption in captions:
        if 0 < caption.end - caption.start < _FLASH and shown and caption.texts in (shown[-1:], []):
            carried = caption.texts
            continue
        yield _without_top(caption, len(carried) if caption.texts[: len(carried)] == carried else 0)
        shown, carried = caption.texts, []


def _carried_rows(before: Caption, caption: Caption) -> int:
    """How many top rows were finished in the caption before. A row that is still growing is not."""
    old, new = before.texts, caption.texts
    for rows in range(min(len(old), len(new), _ROLL_UP_ROWS), 0, -1):
        if old[-rows:] == new[:rows]:
            if rows < len(new) or len(set(old)) > 1:  # otherwise one line is said once more
                return rows
        elif old[-rows:-1] == new[: rows - 1] and new[rows - 1].startswith(old[-1]):
            return rows - 1
    return 0


def _unrolled(captions: list[Caption]) -> list[Caption]:
    """In roll-up captions, most start with the last rows of the one before. In others, such a row is said twice."""
    pairs = list(pairwise(captions))
    carried = [_carried_rows(*pair) for pair in pairs]
    scrolls = any(rows and old.texts[0] != new.texts[0] for rows, (old, new) in zip(carried, pairs, strict=True))
    if not scrolls or sum(map(bool, carried)) < max(2, len(pairs) / 3):
        return captions
    return [one for one in map(_without_top, captions, [0, *carried]) if one.text]


def _grows(before: Caption, caption: Caption) -> bool:
    longest_gap = _REDRAW if caption.text == before.text else _PAUSE
    is_next = min(before.end, before.start + _REDRAW) <= caption.start <= before.end + longest_gap
    splits_a_word = re.fullmatch(
        r"[^\W\u0e00-\ud7ff]{2}", caption.text[len(before.text) - 1 :][:2]
    )  # in a spaced script
    is_next &= not splits_a_word or caption.start - before.end <= _REDRAW
    return is_next and caption.text.startswith(before.text) and caption.voices == before.voices


def _grown(captions: list[Caption]) -> Iterator[Caption]:
    """Text that appears word by word. "Wait" and then "Wait for me" is that only where the file is written so."""
    runs: list[list[Caption]] = []
    for caption in captions:
        run = runs[-1] if runs else []
        if run and _grows(run[-1], caption) and caption.text != run[0].text:
            run.append(caption)
        else:
            runs.append([caption])
    steps = [len({one.text for one in run}) for run in runs]
    is_usual = max(steps, default=0) > 2 and 2 * sum(count for count in steps if count > 1) > len(captions)
    for run, count in zip(runs, steps, strict=True):
        is_unbroken = all(later.start - one.end <= _REDRAW for one, later in pairwise(run))
        yield from [_merged(run)] if (count > 2 and is_unbroken) or is_usual else run
