"""What a Word document shows must reach the model, and in its right place."""

import pytest

from agentserve.documents.formats import detection
from tests.documents.samples import docx, paragraph

_MATH = 'xmlns="http://schemas.openxmlformats.org/officeDocument/2006/math"'


@pytest.fixture
def lines(tmp_path):
    def lines(body, **parts):
        (path := tmp_path / "a.docx").write_bytes(docx(body, **parts))
        return [line for line in detection.read(path, path.name, "").text.splitlines() if line]

    return lines


def run(text, properties=""):
    return f"<w:r><w:rPr>{properties}</w:rPr><w:t>{text}</w:t></w:r>"


def cell(text, properties=""):
    return f"<w:tc><w:tcPr>{properties}</w:tcPr>{paragraph(text)}</w:tc>"


def value(name, given):
    return f'<w:{name} w:val="{given}"/>'


def test_merged_and_skipped_cells_leave_the_others_in_their_columns(lines):
    rows = [
        cell("Region") + cell("Item") + cell("Price"),
        cell("North", value("vMerge", "restart")) + cell("Lamp") + cell("3"),
        cell("", "<w:vMerge/>") + cell("Desk") + cell("9"),
        cell("Total", value("gridSpan", 2)) + cell("12"),
        f"<w:trPr>{value('gridBefore', 2)}</w:trPr>{cell('net')}",
    ]
    assert lines(f"<w:tbl>{''.join(f'<w:tr>{row}</w:tr>' for row in rows)}</w:tbl>")[2:] == [
        "| North | Lamp | 3 |",
        "| North | Desk | 9 |",
        "| Total | | 12 |",
        "|  | | net |",
    ]


def test_fields_equations_and_struck_text_are_read_and_a_chart_is_named(lines):
    a, two, sum = (f"<r><t>{text}</t></r>" for text in ("a", "2", "+1"))
    half = f"<f><num><sSup><e>{a}</e><sup>{two}</sup></sSup>{sum}</num><den>{two}</den></f>"
    chart = "<inline><graphic><graphicData><chart/></graphicData></graphic></inline>"
    paragraphs = [
        f'{run("Due ")}<w:fldSimple w:instr="DATE">{run("1 May")}</w:fldSimple>',
        f"{run('100', '<w:dstrike/>')}<w:dir>{run(' שלום')}</w:dir>",
        f"<oMathPara {_MATH}><oMath>{half}</oMath></oMathPara>",
        f"<w:r><w:drawing>{chart}</w:drawing></w:r>",
    ]
    assert lines("".join(f"<w:p>{each}</w:p>" for each in paragraphs)) == [
        "Due 1 May",
        "~~100~~ שלום",
        "((a^2+1)/2)",
        "[chart, not read]",
    ]


def test_a_clause_keeps_the_number_that_word_shows(lines):
    forms = [("decimal", "%1."), ("lowerLetter", "%1(%2)"), ("upperRoman", "%3")]
    levels = "".join(
        f'<w:lvl w:ilvl="{n}">{value("start", 4 if n == 2 else 1)}{value("numFmt", form)}'
        f"{value('lvlText', text)}</w:lvl>"
        for n, (form, text) in enumerate(forms)
    )
    again = f'<w:lvlOverride w:ilvl="0">{value("startOverride", 1)}</w:lvlOverride>'
    numbering = f'<w:abstractNum w:abstractNumId="7">{levels}</w:abstractNum>' + "".join(
        f'<w:num w:numId="{n}">{value("abstractNumId", 7)}{more}</w:num>'
        for n, more in ((1, ""), (2, again))
    )

    def numbered(depth, list_id=1):
        return f"<w:numPr>{value('ilvl', depth)}{value('numId', list_id)}</w:numPr>"

    styles = (
        f'<w:style w:type="paragraph" w:styleId="Heading1"><w:pPr>{numbered(0)}</w:pPr></w:style>'
    )
    heading = value("pStyle", "Heading1")
    kinds = [heading, numbered(1), "", numbered(1), numbered(2), heading, numbered(1)]
    kinds += [numbered(0, 2)] * 2
    body = "".join(f"<w:p><w:pPr>{kind}</w:pPr>{run('x')}</w:p>" for kind in kinds)
    assert lines(body, numbering=numbering, styles=styles) == [
        *("# 1. x", "1(a) x", "x", "1(b) x", "IV x"),
        *("# 2. x", "2(a) x", "1. x", "2. x"),
    ]
