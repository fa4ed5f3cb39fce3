"""A chart as an <svg> element that can stand beside others in a page, and takes the page's colours and font."""

import re
from xml.etree import ElementTree

from markupsafe import Markup

from scmm.pipeline.report.figures import ACCENT, FAINT, HEADING, INK, LINE, PAPER

_VARIABLES = {INK: "var(--ink)", FAINT: "var(--faint)", LINE: "var(--line)", ACCENT: "var(--accent)", PAPER: "none"}
_REFERENCE = re.compile(r"(?:^|(?<=url\())#")
_FAMILY = re.compile(r"font-family:[^;]*;? ?")
_EXTRA_DIGITS = re.compile(r"(?<=\.\d\d)\d+")


def inline_svg(svg: bytes, title: str, name: str, heading_room: float = 0) -> Markup:
    """From a figure's file. `name` starts each of its ids. The heading is cut off, since the page has a caption."""
    root = ElementTree.fromstring(svg)
    *_, width, height = map(float, root.attrib["viewBox"].split())
    height -= heading_room
    root.attrib |= {"viewBox": f"0 {heading_room:g} {width:g} {height:g}", "height": f"{height:g}pt"}
    for element in root.iter():
        element[:] = [part for part in element if not part.get("id", "").startswith(HEADING)]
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
