"""Tells a fault of the input from a want of memory, which FFmpeg and openSMILE report in the same way."""

import numpy as np

_HEADROOM = 512 << 20  # bytes


def check_memory() -> None:
    """Call it before blaming the input. It raises MemoryError if little is left, and costs nothing otherwise."""
    np.empty(_HEADROOM, np.uint8)  # reserved, but never touched
