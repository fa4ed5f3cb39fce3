"""The share of the cores that Linux's control groups allow this process, as in a container."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_USUAL_MOUNTS = ("sys/fs/cgroup", "sys/fs/cgroup/cpu")  # a sandbox may not list them


def cpu_quota(root: Path = Path("/")) -> float | None:
    """In cores: the tightest limit of its group and of those above it. joblib reads only the topmost."""
    folders = {*(root / mount for mount in _USUAL_MOUNTS), *_own_groups(root)}
    return min(filter(None, map(_quota_of, folders)), default=None)


def _own_groups(root: Path) -> Iterator[Path]:
    groups = {}
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(group)
    for line in _text(root / "proc/self/mountinfo").splitlines():
        # A container's mount shows the tree only from its own group down.
        (top, mount), kind = line.split(" ")[3:5], line.partition(" - ")[2].partition(" ")[0]
        if kind in groups and groups[kind].is_relative_to(top):
            own = groups[kind].relative_to(top)
            yield from (root / mount.lstrip("/") / group for group in (own, *own.parents))


def _quota_of(group: Path) -> float | None:
    """Version 2 has "QUOTA PERIOD" in one file, and version 1 in two. No limit is written as max or -1."""
    fields = " ".join(_text(group / name) for name in ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")).split()
    return int(fields[0]) / int(fields[1]) if len(fields) > 1 and fields[0].isdecimal() else None


def _text(file: Path) -> str:
    try:
        return file.read_text(errors="surrogateescape")
    except OSError:
        return ""
