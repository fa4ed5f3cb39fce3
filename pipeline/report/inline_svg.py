"""A chart as an <svg> element that can stand beside others in a page, and takes the page's colours and font."""

import re
from xml.etree import ElementTree

from markupsafe import Markup

from scmm.pipeline.report.figures import ACCENT, FAINT, INK, LINE, PAPER

_VARIABLES = {INK: "var(--ink)", FAINT: "var(--faint)", LINE: "var(--line)", ACCENT: "var(--accent)", PAPER: "none"}
_REFERENCE = re.compile(r"(?:^|(?<=url\())#")
_FAMILY = re.compile(r"font-family:[^;]*;? ?")
_EXTRA_DIGITS = re.compile(r"(?<=\.\d\d)\d+")


def inline_svg(svg: bytes, title: str, name: str) -> Markup:
    """From a figure's file. `name` starts each of its ids."""
    root = ElementTree.fromstring(svg)
    for element in root.iter():
        element.tag = _local(element.tag)
        element.attrib = {_local(key): _adapted(_local(key), value, name) for key, value in element.items()}
        if element.tag == "g":
            element.attrib.pop("id", None)  # nothing refers to a group
        if element.tag != "text":
            element.text = None
        element.tail = None
    # The style sheet would apply to the whole page.
    root[:] = [part for part in root if part.tag != "metadata" and part.find("style") is None]
    root.attrib |= {"role": "img", "aria-label": title}
    return Markup(ElementTree.tostring(root, "unicode"))


def _local(name: str) -> str:
    """HTML needs no namespaces."""
    return name.rpartition("}")[2]


def _adapted(attribute: str, value: str, name: str) -> str:
    if attribute == "id":
        return f"{name}-{value}"
    if attribute in ("href", "clip-path"):
        return _REFERENCE.sub(f"#{name}-", value)
    if attribute == "style":
        return re.sub(r"#\w{6}", lambda colour: _VARIABLES.get(colour[0], colour[0]), _FAMILY.sub("", value))
    return " ".join(_EXTRA_DIGITS.sub("", value).split()) if attribute in ("d", "x", "y") else value
