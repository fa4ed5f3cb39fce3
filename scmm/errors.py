"""Failures that users can act on, and their wording."""

import difflib
import errno
import sqlite3
import traceback
from collections.abc import Iterable

PLUGIN_MODULE_PREFIX = "scmm_plugin_"
# From PyTorch's allocators, from CUDA as it makes a context, and from cuBLAS, cuDNN and the like as they start.
_OUT_OF_MEMORY = ("CUDA out of memory", "can't allocate memory", "error: out of memory", "_ALLOC_FAILED")


class ScmmError(Exception):
    """A mistake in the input or the set-up. Its message says where, what, and what to do."""


class DivergedError(ScmmError):
    """A training's loss is no longer finite, which a search over settings has to expect."""


def list_choices(given: object, choices: Iterable[object]) -> str:
    """The sentence that follows an unknown name: the nearest choice, then all of them."""
    names = {str(choice).casefold(): str(choice) for choice in choices}
    nearest = difflib.get_close_matches(str(given).casefold(), names, n=1)
    hint = f'Did you mean "{names[nearest[0]]}"? ' if nearest else ""
    return f"{hint}The choices are: {', '.join(names.values()) or '(none)'}."


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in _OUT_OF_MEMORY)


def explain(error: BaseException) -> str | None:
    """A message for a failure that is not a bug in this package, or None for one that is."""
    if isinstance(error, ScmmError):
        return str(error)
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if frame.f_globals.get("__name__", "").startswith(PLUGIN_MODULE_PREFIX):
            return f"{frame.f_code.co_filename}, line {line}: {type(error).__name__}: {error}"
    resume = "and run again: finished work is kept."
    if is_out_of_memory(error):
        return f"Out of memory. Lower SCMM_WORKERS or train.batch_size, or a fitted encoder's batch_size, {resume}"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"The disk is full ({error}). Free some space (see `scmm cache`), {resume}"
    if isinstance(error, sqlite3.OperationalError):
        return f"The cache cannot be used ({error}). Check that SCMM_CACHE is writable and has free space, {resume}"
    if isinstance(error, OSError):
        return str(error)
    return None
