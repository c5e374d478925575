import pytest

from agentserve.text.conditions import Condition, Undecidable

INPUT = {"cents": 900, "rate": "1.10", "code": "EUR", "to": {"vip": False}, "note": None}


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("cents > 900", False),
        (" cents >= 900\r\n and cents > -1", True),
        ("rate == 1.1", True),
        ("rate < 1.1", False),
        ('cents > 5000 or code != "EUR"', False),
        ('code not in ["USD", "GBP"]', True),
        ("cents in [1, 900]", True),
        ("not to.vip == true", True),
        ("note == null", True),
        ('note == "x"', False),
    ],
)
def test_a_condition_compares_fields_with_values(text, holds):
    assert Condition(text).holds(INPUT) is holds


@pytest.mark.parametrize(
    "text", ["total > 1", "code > 1", "note < 1", "to.vip > 0", 'cents == "900"', "code.x == 1"]
)
def test_a_missing_field_or_another_kind_of_value_decides_nothing(text):
    with pytest.raises(Undecidable):
        Condition(text).holds(INPUT)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "cents",
        "cents = 5",
        "cents > 5,000",
        "1 < cents < 5",
        "len(code) > 1",
        "code == EUR",
        'code > "A"',
        'code in "EUR"',
        "cents > 1\x00",
        "(" * 400,
        "not " * 2000 + "cents > 1",
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_other_text_is_refused(text):
    with pytest.raises(ValueError, match="condition"):
        Condition(text)


@pytest.mark.parametrize("rule", ["gr\u00f6\u00dfe", "gro\u0308\u00dfe"])
@pytest.mark.parametrize("value", ["gr\u00f6\u00dfe", "gro\u0308\u00dfe"])
def test_both_spellings_of_an_accented_letter_are_equal(rule, value):
    assert Condition(f'path == "{rule}"').holds({"path": value})
    assert not Condition(f'path not in ["{rule}"]').holds({"path": value})
