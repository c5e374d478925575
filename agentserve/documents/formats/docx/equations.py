"""Writes a Word equation on one line, as in `x^2+(a/2)`."""

from xml.etree.ElementTree import Element

from agentserve.documents.formats.docx.markup import name_of, value_of

_SIGNS = {"den": "/", "sup": "^", "sub": "_", "lim": "_"}


def as_one_line(element: Element) -> str:
    name = name_of(element)
    if name == "t":
        return element.text or ""
    if name.endswith("Pr") or name == "del":
        return ""
    children = [child for child in element if not name_of(child).endswith("Pr")]
    parts = [as_one_line(child) for child in children]
    text = "".join(parts)
    match name:
        case "num" | "den" | "sup" | "sub" | "lim" if text:
            return _SIGNS.get(name, "") + (text if text.isalnum() else f"({text})")
        case "f":
            return f"({text})"
        case "rad":
            degree, inside = "".join(parts[:-1]), "".join(parts[-1:])
            return f"({inside})^(1/{degree})" if degree else f"√({inside})"
        case "d":
            inside = value_of(element, "dPr/sepChr", "|").join(parts)
            return (
                value_of(element, "dPr/begChr", "(") + inside + value_of(element, "dPr/endChr", ")")
            )
        case "nary":
            return (
                f"{value_of(element, 'naryPr/chr', '∫')}{''.join(parts[:-1])} {''.join(parts[-1:])}"
            )
        case "func":
            return " ".join(parts)
        case "acc":
            return text + value_of(element, "accPr/chr", "\N{COMBINING CIRCUMFLEX ACCENT}")
        case "bar":
            return f"bar({text})"
        case "mr":
            return ", ".join(parts)
        case "m" | "eqArr":
            return "; ".join(parts)
    return text
