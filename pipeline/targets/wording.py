"""An answer as a reader sees it, on the screen, in subtitles and on the pages."""

from collections.abc import Mapping


def worded(value: str | float | tuple[str, ...], shares: Mapping[str, float] | None = None) -> str:
    """`Task.value` as `joy 82%`, `joy 82% + fear 41%` or `3.25`."""
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
    names = [value] if isinstance(value, str) else value
    return " + ".join(f"{name} {shares[name]:.0%}" if shares else name for name in names) or "none"
