"""Sets tables in Markdown and LaTeX. Whatever a cell or a caption holds stays text."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from anyascii import anyascii
from tabulate import LATEX_ESCAPE_RULES, tabulate

NONE = "n/a"
# Marks anywhere; those that act only in pairs or as an entity; and those that act only at the start of a paragraph.
_MARKDOWN = re.compile(r"[\\`*|<\[~]|(?<!\w)_|&(?=#?\w+;)|\$(?=.*\$)")
_MARKDOWN_OPENING = re.compile(r"^(\d*)([#>+.)-])")
_LATEX = str.maketrans(
    LATEX_ESCAPE_RULES
    | {"[": "{[}", "*": "{*}"}  # after a row's \\, LaTeX would read them as its options
    | {"|": "$|$", "`": r"\textasciigrave{}", '"': "''", "“": "``", "”": "''", "–": "--", "−": "$-$"}
    | {"±": r"$\pm$", "×": r"$\times$", "≤": r"$\leq$", "≥": r"$\geq$", "✓": r"$\surd$", "→": r"$\to$"}
    | {"Δ": r"$\Delta$", "α": r"$\alpha$", "β": r"$\beta$", "γ": r"$\gamma$", "λ": r"$\lambda$", "τ": r"$\tau$"}
)
_NEED_T1 = set("«»‹›‚„ÐðÞþĄąĘęĮįŲųǪǫĐđŊŋ˛")
_PAGE_WIDTH, _PROSE_WIDTH, _COLUMN_GAP = 112, 34, 2  # in letters of \small, on a page with 16 cm of text
_MOST_FLOATS = 12  # LaTeX stops when too many wait for a page
_LONGEST_CAPTION = 1_500  # LaTeX first sets it on one line, which cannot be much longer


@dataclass(frozen=True)
class Sheet:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str
    has_prose: bool = False  # in the second column. All columns then hold words, and not numbers.


def markdown(sheets: Sequence[Sheet]) -> str:
    def escaped(text: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", _one_line(text))

    parts = []
    for sheet in sheets:
        cells = [map(escaped, row) for row in (sheet.header, *sheet.rows)]
        style = {"disable_numparse": True, "stralign": "left" if sheet.has_prose else "right", "colalign": ["left"]}
        parts += [
            tabulate(cells, "firstrow", "pipe", **style),
            _MARKDOWN_OPENING.sub(r"\1\\\2", escaped(sheet.caption)),
        ]
    return "\n\n".join(parts) + "\n"


def latex(sheets: Sequence[Sheet]) -> str:
    floats = ("\\clearpage\n" * (n % _MOST_FLOATS == 0) + _float(sheet) for n, sheet in enumerate(sheets, 1))
    return "% Needs \\usepackage{booktabs}.\n" + "\n".join(floats)


def _float(sheet: Sheet) -> str:
    """A table that is wider than a page goes on below itself."""
    caption, notes = _escaped(sheet.caption), ""
    if len(caption) > _LONGEST_CAPTION:
        cut = max(sheet.caption.rfind(". ", 0, _LONGEST_CAPTION // 3) + 1, 0) or _LONGEST_CAPTION // 3
        caption, notes = _escaped(sheet.caption[:cut]), _escaped(sheet.caption[cut:])
    body = "\n\\par\\medskip\n".join(_tabular(sheet, columns) for columns in _blocks(sheet))
    body += f"\n\\caption{{{caption}}}" + f"\n\\parbox{{\\linewidth}}{{\\footnotesize {notes}}}" * bool(notes)
    opening = [r"\begin{table*}", *_for_pdflatex(body), r"\centering\small\setlength{\tabcolsep}{4pt}"]
    return "\n".join([*opening, body, r"\end{table*}", ""])


def _blocks(sheet: Sheet) -> list[list[int]]:
    """The columns of each part of the table. All start with the first."""
    widths = [max(map(len, column)) + _COLUMN_GAP for column in zip(sheet.header, *sheet.rows, strict=True)]
    if sheet.has_prose:
        widths[1] = _PROSE_WIDTH
    blocks = [[0, 1]]
    for column in range(2, len(widths)):
        if sum(widths[one] for one in (*blocks[-1], column)) > _PAGE_WIDTH:
            blocks.append([0])
        blocks[-1].append(column)
    return blocks


def _tabular(sheet: Sheet, columns: list[int]) -> str:
    def kind(column: int) -> str:
        if sheet.has_prose and column == 1:
            return r"p{0.3\linewidth}"
        return "l" if sheet.has_prose or column == 0 else "r"

    header, *rows = (
        " " + " & ".join(_escaped(row[column]) for column in columns) + r" \\" for row in (sheet.header, *sheet.rows)
    )
    opening = f"\\begin{{tabular}}{{{''.join(map(kind, columns))}}}"
    return "\n".join([opening, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"])


def _escaped(text: str) -> str:
    text = re.sub(r'"(.*?)"', r"“\1”", _one_line(text))
    return "-{}-".join(part.translate(_LATEX) for part in re.split("--", text))


def _one_line(text: str) -> str:
    return " ".join("".join(" " if unicodedata.category(one) == "Cc" else one for one in text).split())


def _for_pdflatex(body: str) -> Iterator[str]:
    """It stops at a letter that it does not know, such as a Chinese one. XeLaTeX and LuaLaTeX ignore these lines."""
    if not _NEED_T1.isdisjoint(body):
        yield r"\ifdefined\pdftexversion\renewcommand{\encodingdefault}{T1}\normalfont\fi"
    if letters := sorted(letter for letter in set(body) if not letter.isascii()):
        yield "% pdfLaTeX spells in ASCII what it cannot set. For those letters, use XeLaTeX and a font that has them."
    for letter in letters:
        spelt = anyascii(letter).translate(_LATEX)
        yield f"\\expandafter\\providecommand\\csname u8:\\detokenize{{{letter}}}\\endcsname{{{spelt}}}"
