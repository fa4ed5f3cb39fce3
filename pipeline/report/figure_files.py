"""A chart as files that can go into a paper: SVG, PDF and its data."""

import re
from base64 import b64encode
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any

import matplotlib
from markupsafe import Markup
from matplotlib.font_manager import findfont, fontManager, get_font
from matplotlib.text import Text

from scmm.pipeline.report.figures import figure_of, house_style
from scmm.pipeline.report.inline_svg import inline_svg
from scmm.pipeline.storage.files import write_csv
from scmm.pipeline.targets.charts import Chart

_FONT = "DejaVu Sans"  # it comes with matplotlib
_FURTHER_FONTS = re.compile("Noto Sans|PingFang|Hiragino Sans|YaHei|WenQuanYi|Arial Unicode")
_TYPES = {".svg": "image/svg+xml", ".pdf": "application/pdf", ".csv": "text/csv"}


@dataclass(frozen=True)
class SavedFigure:
    inline: Markup
    downloads: dict[str, str]  # each file's content as an address, by its name. The page needs nothing beside it.
    undrawn: str  # the letters that the PDF lacks


def save_figure(chart: Chart, path: Path) -> SavedFigure:
    """`path` has no suffix."""
    write_csv(path.with_suffix(".csv"), *chart.table())
    with house_style():
        figure = figure_of(chart.standalone)
        path.with_suffix(".svg").write_bytes(svg := _saved(figure, "svg"))
        shown = svg if chart.standalone is chart else _saved(figure_of(chart), "svg")
        fonts, undrawn = _fonts_for(texts := figure.findobj(Text))
        for text in texts:
            text.set_fontfamily(fonts)
        # matplotlib can embed most other fonts only as Type 3.
        with matplotlib.rc_context({"pdf.fonttype": 3} if len(fonts) > 1 else {}):
            path.with_suffix(".pdf").write_bytes(_saved(figure, "pdf"))
    files = {path.with_suffix(suffix): kind for suffix, kind in _TYPES.items()}
    downloads = {
        file.name: f"data:{kind};base64,{b64encode(file.read_bytes()).decode()}" for file, kind in files.items()
    }
    return SavedFigure(inline_svg(shown, chart.title, path.name), downloads, undrawn)


def _saved(figure: Any, kind: str) -> bytes:
    """Without a date, so that the same chart gives the same bytes."""
    figure.savefig(saved := BytesIO(), format=kind, metadata={"Date" if kind == "svg" else "CreationDate": None})
    return saved.getvalue()


def _fonts_for(texts: list[Text]) -> tuple[list[str], str]:
    """The fonts of this machine that it takes to draw them, and the letters that none has."""
    fonts, lacking = [_FONT], {ord(letter) for text in texts for letter in text.get_text()} - _letters_of(_FONT)
    for name in sorted(filter(_FURTHER_FONTS.search, fontManager.get_font_names())):
        if lacking and lacking & _letters_of(name):
            fonts.append(name)
            lacking -= _letters_of(name)
    return fonts, "".join(map(chr, sorted(lacking)))


@cache
def _letters_of(font: str) -> set[int]:
    return set(get_font(findfont(font)).get_charmap())
