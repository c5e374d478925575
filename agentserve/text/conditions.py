"""Conditions on a JSON object, such as `cents > 5000 or currency != "EUR"`. No code is run."""

import ast
import operator
import unicodedata
from collections.abc import Callable, Mapping
from decimal import Decimal, InvalidOperation
from typing import Any

MAX_CHARS = 1000

_Test = Callable[[Mapping[str, Any]], bool]
_WORDS = {"true": True, "false": False, "null": None}
_ORDERS: dict[type[ast.cmpop], Callable[[Any, Any], bool]] = {
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
}
_FORM = (
    'compare a field with a value, as in cents > 5000 or currency not in ["EUR", "USD"], '
    "and join comparisons with and, or and not"
)


class Undecidable(Exception):
    """A field is missing, or its value is not of the kind that it is compared with."""


class Condition:
    """Raises ValueError for text that is not a condition."""

    def __init__(self, text: str) -> None:
        self.fields: list[str] = []
        """The top-level fields that it reads."""
        if len(text) > MAX_CHARS:
            raise ValueError(f"a condition has at most {MAX_CHARS:,} characters")
        try:
            self._test = self._read(
                ast.parse(" ".join(text.strip().splitlines()), mode="eval").body
            )
        except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            raise ValueError(f"{text!r} is not a condition; {_FORM}") from None

    def holds(self, values: Mapping[str, Any]) -> bool:
        """Raises Undecidable."""
        return self._test(values)

    def _read(self, node: ast.expr) -> _Test:
        match node:
            case ast.BoolOp(joint, parts):
                tests, join = [*map(self._read, parts)], any if isinstance(joint, ast.Or) else all
                return lambda values: join(test(values) for test in tests)
            case ast.UnaryOp(ast.Not(), part):
                test = self._read(part)
                return lambda values: not test(values)
            case ast.Compare(left, [how], [right]):
                path, compare = _path(left), _comparison(how, _literal(right))
                self.fields.append(path[0])
                return lambda values: compare(_find(values, path))
        raise ValueError


def _path(node: ast.expr) -> list[str]:
    match node:
        case ast.Name(name):
            return [name]
        case ast.Attribute(above, name):
            return [*_path(above), name]
    raise ValueError


def _literal(node: ast.expr) -> Any:
    if isinstance(node, ast.List | ast.Tuple):
        return [*map(_literal, node.elts)]
    if isinstance(node, ast.Name) and node.id in _WORDS:
        return _WORDS[node.id]
    if not isinstance(value := ast.literal_eval(node), str | int | float | None):
        raise ValueError
    return value


def _comparison(how: ast.cmpop, wanted: Any) -> Callable[[Any], bool]:
    if type(how) in _ORDERS and type(wanted) in (int, float):
        return lambda value: _ORDERS[type(how)](_number(value), Decimal(str(wanted)))
    if isinstance(how, ast.Eq | ast.NotEq) and not isinstance(wanted, list):
        return lambda value: _equal(value, wanted) == isinstance(how, ast.Eq)
    if isinstance(how, ast.In | ast.NotIn) and isinstance(wanted, list):
        return lambda value: any(_equal(value, each) for each in wanted) == isinstance(how, ast.In)
    raise ValueError


def _find(value: Any, path: list[str]) -> Any:
    for name in path:
        if not (isinstance(value, Mapping) and name in value):
            raise Undecidable(f"the input has no {'.'.join(path)}")
        value = value[name]
    return value


def _equal(value: Any, wanted: Any) -> bool:
    if value is None or wanted is None:
        return value is wanted
    if type(wanted) in (int, float):
        return _number(value) == Decimal(str(wanted))
    if type(value) is not type(wanted):
        raise Undecidable(f"a {type(value).__name__} is compared with {wanted!r}")
    if isinstance(value, str):
        # An accented letter has two spellings, and neither may slip past a rule about the other.
        return unicodedata.normalize("NFC", value) == unicodedata.normalize("NFC", wanted)
    return bool(value == wanted)


def _number(value: Any) -> Decimal:
    """JSON spells a Decimal as text."""
    try:
        if (number := Decimal(str(value))).is_finite():
            return number
    except InvalidOperation:
        pass
    raise Undecidable("a value that is not a number is compared with one")
