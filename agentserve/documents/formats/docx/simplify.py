"""Rewrites what mammoth would drop or misplace in a Word document, as things that it does read."""

import io
import re
import zipfile
from xml.etree.ElementTree import Element, SubElement, tostring

from agentserve.documents.formats.docx.equations import as_one_line
from agentserve.documents.formats.docx.markup import W, name_of, parsed, text_run, value_of
from agentserve.documents.formats.docx.numbering import write_numbers

_WITH_TEXT = re.compile(r"word/(document\d*|footnotes|endnotes|comments)\.xml").fullmatch
# mammoth reads what is inside a smart tag, and skips an element that it does not know.
_RENAMED = {
    **dict.fromkeys(("fldSimple", "dir", "bdo", "ruby", "rubyBase"), "smartTag"),
    "dstrike": "strike",
}
_DRAWINGS = {"chart": "[chart, not read]", "relIds": "[diagram, not read]"}


def simplified(archive: zipfile.ZipFile) -> io.BytesIO:
    """A copy of the document with no pictures' content, which is never opened."""
    names = [name for name in archive.namelist() if name.endswith((".xml", ".rels"))]
    numbering, styles = (
        parsed(archive.read(name)) if name in names else Element("none")
        for name in ("word/numbering.xml", "word/styles.xml")
    )
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as written:
        for name in names:
            content = archive.read(name)
            if _WITH_TEXT(name):
                write_numbers(root := parsed(content), numbering, styles)
                for element in list(root.iter()):
                    _simplify(element)
                content = tostring(root, encoding="utf-8")
            written.writestr(name, content)
    return copy


def _simplify(element: Element) -> None:
    match name := name_of(element):
        case "oMathPara":
            element.tag = f"{W}smartTag"
        case "oMath":
            _replace(element, "smartTag", text_run(f" {as_one_line(element)} "))
        case "altChunk":
            _replace(element, "p", text_run("[embedded document, not read]"))
        case "drawing":
            for drawn in element.iterfind("./*/{*}graphic/{*}graphicData/*"):
                if note := _DRAWINGS.get(name_of(drawn)):
                    _replace(element, "smartTag", text_run(note))
        case "tr":
            # A row may start some columns in.
            if skipped := value_of(element, "trPr/gridBefore", "0").lstrip("0"):
                element.insert(0, cell := Element(f"{W}tc"))
                SubElement(SubElement(cell, f"{W}tcPr"), f"{W}gridSpan", {f"{W}val": skipped})
        case _ if name in _RENAMED:
            element.tag = W + _RENAMED[name]


def _replace(element: Element, name: str, content: Element) -> None:
    element.clear()
    element.tag = W + name
    element.append(content)
