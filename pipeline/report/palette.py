"""The colours of classes and runs, on all pages."""

from collections.abc import Iterator, Sequence
from itertools import cycle, product

import numpy as np

# Okabe and Ito's, which people with colour blindness tell apart, and four more that show on white and on black.
COLOURS = ("#d55e00", "#009e73", "#cc79a7", "#e69f00", "#0072b2", "#56b4e9", "#c2255c", "#999933", "#8566e0", "#96613d")
_NEUTRAL = "#6f7f8c"
_OF_EMOTIONS = {
    name: colour
    for colour, names in {
        "#d55e00": "anger angry",
        "#009e73": "disgust disgusted",
        "#8566e0": "fear fearful afraid",
        "#e69f00": "joy happy happiness",
        "#0072b2": "sadness sad",
        "#cc79a7": "surprise surprised",
        _NEUTRAL: "neutral",
        "#56b4e9": "calm positive",
        "#c2255c": "excited excitement negative",
        "#96613d": "frustrated frustration",
    }.items()
    for name in names.split()
}


def colour_of(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def class_colours(tasks: Sequence[Sequence[str]]) -> list[dict[str, str]]:
    """For each task's classes. An emotion has its own unless that is taken: only neutral's grey is given twice."""
    colours: list[dict[str, str]] = [{} for _ in tasks]
    taken: list[str] = []
    emotions = [[name for name in names if name.casefold() in _OF_EMOTIONS] for names in tasks]
    for number in sorted(range(len(tasks)), key=lambda number: -len(emotions[number])):
        for name in emotions[number]:
            if (colour := _OF_EMOTIONS[name.casefold()]) not in taken or colour == _NEUTRAL:
                colours[number][name] = colour
                taken.append(colour)
    spare = cycle(_spare_colours(taken))
    return [{name: own.get(name) or next(spare) for name in names} for own, names in zip(colours, tasks, strict=True)]


def _spare_colours(taken: list[str]) -> Iterator[str]:
    """Each is as far as it can be from those before it, and neither too light nor too dark. There are over 600."""
    used = [*taken, *(spare := [colour for colour in COLOURS if colour not in taken])]
    yield from spare
    choices = np.array(list(product(range(15, 256, 24), repeat=3)))
    choices = choices[abs(choices @ (0.3, 0.59, 0.11) - 140) < 45]
    weights, distances = np.array((3, 4, 2)), np.full(len(choices), np.inf)  # the eye's, roughly
    while True:
        for colour in used:
            distances = np.minimum(distances, np.square(choices - list(bytes.fromhex(colour[1:]))) @ weights)
        if not distances.any():
            return
        yield (colour := "#" + bytes(choices[distances.argmax()].tolist()).hex())
        used = [colour]
