"""A chart as files that can go into a paper: SVG, PDF and its data."""

import atexit
import re
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import matplotlib
import numpy as np
from fontTools import subset
from markupsafe import Markup
from matplotlib.font_manager import findfont, fontManager, get_font
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from scmm.pipeline.report.figures import add_heading, figure_of, house_style
from scmm.pipeline.report.inline_svg import inline_svg
from scmm.pipeline.report.pages import data_address
from scmm.pipeline.storage.files import write_csv
from scmm.pipeline.targets.charts import Chart

_FONT = "DejaVu Sans"  # it comes with matplotlib
_LATIN = frozenset([*map(chr, range(0x20, 0x7F)), *"−–…×±"])
_FURTHER_FONTS = re.compile("Noto Sans|PingFang|Hiragino Sans|YaHei|WenQuanYi|Arial Unicode")


@dataclass(frozen=True)
class SavedFigure:
    inline: Markup
    downloads: dict[str, str]  # each file's content as an address, by its name
    undrawn: str  # the letters that the PDF lacks


def save_figure(chart: Chart, path: Path) -> SavedFigure:
    """`path` has no suffix."""
    files = svg_file, pdf_file, csv_file = [path.with_suffix(suffix) for suffix in (".svg", ".pdf", ".csv")]
    write_csv(csv_file, *chart.table())
    with house_style():
        room = add_heading(figure := figure_of(chart.standalone), chart)
        svg_file.write_bytes(svg := _saved(figure, "svg", room))
        if chart.standalone is chart:
            inline = inline_svg(svg, chart.title, path.name, room)
        else:
            inline = inline_svg(_saved(figure_of(chart), "svg"), chart.title, path.name)
        fonts, undrawn = _fonts_for(texts := figure.findobj(Text))
        is_latin = all(_LATIN.issuperset(text.get_text()) for text in texts)
        for text in texts:
            text.set_fontfamily(fonts)
            if is_latin:
                text.get_fontproperties().set_file(_latin_font())
        # matplotlib can embed most other fonts only as Type 3.
        with matplotlib.rc_context({"pdf.fonttype": 3} if len(fonts) > 1 else {}):
            pdf_file.write_bytes(_saved(figure, "pdf", room))
    return SavedFigure(inline, {file.name: data_address(file) for file in files}, undrawn)


def _saved(figure: Any, kind: str, room_above: float = 0) -> bytes:
    """Without a date, so that the same chart gives the same bytes."""
    whole = Bbox([(0, 0), figure.get_size_inches() + np.array([0, room_above / 72])])
    undated = {"Date" if kind == "svg" else "CreationDate": None}
    figure.savefig(saved := BytesIO(), format=kind, metadata=undated, bbox_inches=whole)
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
def _latin_font() -> Path:
    """A small copy of the font. Cutting the whole one down anew for each PDF would be half of a figure's time."""
    atexit.register((folder := TemporaryDirectory()).cleanup)
    options = subset.Options(glyph_names=True, notdef_outline=True, layout_features=["kern"])
    options.drop_tables += ["FFTM", "MATH"]
    with subset.load_font(findfont(_FONT), options) as font:
        (subsetter := subset.Subsetter(options)).populate(text="".join(_LATIN))
        subsetter.subset(font)
        font.save(path := Path(folder.name, "latin.ttf"))
    return path


@cache
def _letters_of(font: str) -> set[int]:
    return set(get_font(findfont(font)).get_charmap())
