"""The files of a folder, as readers and hashes both see them."""

import os
from collections.abc import Iterator
from pathlib import Path


def walk(root: Path) -> Iterator[Path]:
    """Every visible file, in a fixed order, through links but not round a loop of them."""
    seen = set()
    for folder, folders, names in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        # Dot files include the `._` stubs that macOS puts in archives.
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in ("__MACOSX", "__pycache__"))
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        yield from (Path(folder, name) for name in sorted(names) if name[0] != ".")
