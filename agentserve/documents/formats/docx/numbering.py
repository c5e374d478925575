"""Writes each numbered paragraph's own number into its text, as Word shows it.

mammoth would start again at 1 after every interruption, and people quote a clause by its number.
"""

import re
from collections import defaultdict
from xml.etree.ElementTree import Element, SubElement

from agentserve.documents.formats.docx.markup import W, text_run, value_of

_ROMAN = {1000: "m", 900: "cm", 500: "d", 400: "cd", 100: "c", 90: "xc", 50: "l", 40: "xl"}
_ROMAN |= {10: "x", 9: "ix", 5: "v", 4: "iv", 1: "i"}
_MOST_IN_LETTERS = 3999


def write_numbers(root: Element, numbering: Element, styles: Element) -> None:
    lists, by_style = _by(numbering, "num", "numId"), _by(styles, "style", "styleId")
    definitions = _by(numbering, "abstractNum", "abstractNumId")
    counts: dict[str, dict[int, int]] = defaultdict(dict)  # Lists of one definition count as one.
    begun: set[tuple[str, int]] = set()
    for paragraph in root.iter(f"{W}p"):
        list_id = _inherited(paragraph, "numId", by_style)
        if list_id not in lists or paragraph.find(f"{W}pPr/{W}rPr/{W}del") is not None:
            continue
        depth = int(_inherited(paragraph, "ilvl", by_style) or 0)
        definition = value_of(lists[list_id], "abstractNumId")
        levels = _levels(definitions.get(definition, Element("none"))) | _levels(lists[list_id])
        if depth not in levels or value_of(levels[depth], "numFmt") == "bullet":
            continue
        count = counts[definition] = {n: v for n, v in counts[definition].items() if n <= depth}
        for above in range(depth):
            count.setdefault(above, _start(levels.get(above)))
        count[depth] = count[depth] + 1 if depth in count else _start(levels[depth])
        override = _by(lists[list_id], "lvlOverride", "ilvl").get(str(depth))
        if override is not None and (list_id, depth) not in begun:
            count[depth] = int(value_of(override, "startOverride") or count[depth])
        begun.add((list_id, depth))
        _put(paragraph, _label(levels, depth, count))


def _by(parent: Element, name: str, key: str) -> dict[str, Element]:
    return {each.get(W + key, ""): each for each in parent.iter(W + name)}


def _levels(parent: Element) -> dict[int, Element]:
    return {int(depth or 0): level for depth, level in _by(parent, "lvl", "ilvl").items()}


def _start(level: Element | None) -> int:
    return 1 if level is None else int(value_of(level, "start", "1"))


def _inherited(paragraph: Element, name: str, styles: dict[str, Element]) -> str:
    """A heading is usually numbered by its style, or by one that its style is based on."""
    holder, style, seen = paragraph, value_of(paragraph, "pPr/pStyle"), set[str]()
    while not (value := value_of(holder, f"pPr/numPr/{name}")):
        if style not in styles or style in seen:
            break
        seen.add(style)
        holder, style = styles[style], value_of(styles[style], "basedOn")
    return value


def _label(levels: dict[int, Element], depth: int, count: dict[int, int]) -> str:
    only_digits = levels[depth].find(f"{W}isLgl") is not None

    def number(found: re.Match[str]) -> str:
        at = int(found[1]) - 1
        form = "" if only_digits or at not in levels else value_of(levels[at], "numFmt")
        return _written(count.get(at, 1), form)

    return re.sub(r"%(\d)", number, value_of(levels[depth], "lvlText"))


def _written(number: int, form: str) -> str:
    text = {"none": "", "decimalZero": f"{number:02}"}.get(form, str(number))
    if 0 < number <= _MOST_IN_LETTERS and form.endswith("Letter"):
        repeats, letter = divmod(number - 1, 26)
        text = chr(ord("a") + letter) * (repeats + 1)
    elif 0 < number <= _MOST_IN_LETTERS and form.endswith("Roman"):
        text = ""
        for worth, letters in _ROMAN.items():
            repeats, number = divmod(number, worth)
            text += letters * repeats
    return text.upper() if form.startswith("upper") else text


def _put(paragraph: Element, label: str) -> None:
    """mammoth reads the first `numPr`, and the list 0 is Word's way to say that there is none."""
    paragraph.insert(0, text_run(f"{label} "))
    for properties in paragraph.iterfind(f"{W}pPr"):
        properties.insert(0, no_list := Element(f"{W}numPr"))
        for name in ("numId", "ilvl"):
            SubElement(no_list, W + name, {f"{W}val": "0"})
