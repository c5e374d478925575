"""Reads and makes the elements of Word's XML."""

from xml.etree.ElementTree import Element, SubElement, fromstring

_USUAL = b"http://schemas.openxmlformats.org/wordprocessingml/2006/main"
_STRICT = b"http://purl.oclc.org/ooxml/wordprocessingml/main"
W = f"{{{_USUAL.decode()}}}"


def parsed(content: bytes) -> Element:
    return fromstring(content.replace(_STRICT, _USUAL))


def name_of(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def value_of(element: Element, path: str, default: str = "") -> str:
    """The `val` of the element at `path`, such as `pPr/pStyle`."""
    found = element.find("/".join(f"{{*}}{step}" for step in path.split("/")))
    values = () if found is None else found.attrib.items()
    return next((value for name, value in values if name.endswith("}val")), default)


def text_run(text: str) -> Element:
    SubElement(run := Element(f"{W}r"), f"{W}t").text = text
    return run
