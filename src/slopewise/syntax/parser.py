"""Text to tree. Nothing is ever evaluated as Python.

From loosest to tightest: `+ -`, `* /`, `:` (formulas only), a sign, `^` or `**`. In mathematics, though
not in formulas, neighbours multiply: `2x`, `100(y - x^2)^2`.
"""

import math
import re
from collections.abc import Callable, Collection
from typing import NamedTuple

from slopewise.errors import SlopewiseError, printable, quoted
from slopewise.syntax.tree import Call, Chain, Dot, Name, Negate, Node, Number, Power, Text

MAX_NESTING = 40
MAX_LENGTH = 500_000

_MARKS = "\u0300-\u036f\u0900-\u0dff\u0e31-\u0e4e\u3099\u309a"  # Combining marks, which \w leaves out.
_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_TYPOGRAPHIC = {"−": "-", "–": "-", "×": "*", "·": "*", "÷": "/", "∼": "~", "**": "^"}
BARE_COLUMN = re.compile(rf"(?:[^\W\d]|\.+(?=[^\W\d]))[\w.{_MARKS}]*")
_BARE_VARIABLE = rf"[^\W\d{_SUPERSCRIPTS}](?:[^\W{_SUPERSCRIPTS}]|[{_MARKS}])*"


def _scanner(bare_name: str) -> re.Pattern[str]:
    return re.compile(
        r"(?P<space>\s+)"
        r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
        rf"|(?P<name>{bare_name})"
        rf"|(?P<superscript>[{_SUPERSCRIPTS}]+)"
        r"|(?P<backticks>`(?:[^`]|``)++`)"
        r"""|(?P<text>"[^"]*"|'[^']*')"""
        r"|(?P<symbol>\*\*|.)",
        re.DOTALL,
    )


_FORMULA_SCANNER, _MATH_SCANNER = _scanner(BARE_COLUMN.pattern), _scanner(_BARE_VARIABLE)


class _Token(NamedTuple):
    kind: str  # number, name, backticks, text, superscript, end, or the symbol itself
    text: str
    position: int


def refusal(text: str, position: int, problem: str) -> SlopewiseError:
    """An error that shows the text with a caret under the place."""
    start, stop = max(0, position - 45), position + 25
    before = ("…" if start else "") + printable(text[start:position])
    after = printable(text[position:stop]) + ("…" if stop < len(text) else "")
    return SlopewiseError(f"{problem}\n  {before}{after}\n  {' ' * len(before)}^ position {position + 1}")


def parse_formula(text: str) -> tuple[Node, Node]:
    """The two sides of `response ~ terms`."""
    parser = _Parser(text, functions=None)
    if parser.next.kind in ("~", "end"):
        raise parser.refuse("A formula starts with its response, as in 'y ~ x'.")
    left = parser.sum()
    parser.expect("~", "Expected '~' after the response, as in 'y ~ x'.")
    right = parser.sum()
    parser.finish()
    return left, right


def parse_term(text: str) -> Node:
    """One side of a formula."""
    parser = _Parser(text, functions=None)
    tree = parser.sum()
    parser.finish()
    return tree


def parse_math(text: str, functions: Collection[str]) -> Node:
    """An expression as people write mathematics. `f(...)` is a call if f is among `functions`."""
    parser = _Parser(text, functions)
    tree = parser.sum()
    parser.finish()
    return tree


class _Parser:
    def __init__(self, text: str, functions: Collection[str] | None) -> None:
        if not isinstance(text, str):
            raise SlopewiseError(f"Expected text such as 'y ~ x', not {type(text).__name__}.")
        if len(text) > MAX_LENGTH:
            raise SlopewiseError(f"The text is over {MAX_LENGTH:,} characters long. Shorten it.")
        self.text, self.functions, self.depth, self.index = text, functions, 0, 0
        self.is_math = functions is not None
        self.tokens = []
        for match in (_MATH_SCANNER if self.is_math else _FORMULA_SCANNER).finditer(text):
            kind = _TYPOGRAPHIC.get(match[0], match[0]) if match.lastgroup == "symbol" else match.lastgroup
            if kind != "space":
                self.tokens.append(_Token(str(kind), match[0], match.start()))
        self.tokens.append(_Token("end", "", len(text)))

    @property
    def next(self) -> _Token:
        return self.tokens[self.index]

    def take(self) -> _Token:
        self.index += 1
        return self.tokens[self.index - 1]

    def refuse(self, problem: str) -> SlopewiseError:
        return refusal(self.text, self.next.position, problem)

    def expect(self, kind: str, problem: str) -> None:
        if self.next.kind != kind:
            raise self.refuse(problem + self._advice())
        self.take()

    def finish(self) -> None:
        self.expect("end", f"Did not expect {quoted(self.next.text)} here.")

    def _advice(self) -> str:
        kind = self.next.kind
        if kind in ("`", '"', "'"):
            return f" This {kind} is never closed."
        if self.is_math or kind in ("end", ")", "~"):
            return ""
        return " Join terms with '+', and put a name that has spaces or symbols in `backticks`."

    def _chain(self, operators: tuple[str, ...], operand: Callable[[], Node], implied: bool = False) -> Node:
        first, rest = operand(), []
        while True:
            if self.next.kind in operators:
                rest.append((self.take().kind, operand()))
            elif implied and self.next.kind in ("name", "backticks", "("):
                rest.append(("*", operand()))
            else:
                return Chain(first, tuple(rest), position=first.position) if rest else first

    def sum(self) -> Node:
        return self._chain(("+", "-"), self._product)

    def _product(self) -> Node:
        return self._chain(("*", "/"), self._interaction, implied=self.is_math)

    def _interaction(self) -> Node:
        return self._signed() if self.is_math else self._chain((":",), self._signed)

    def _signed(self) -> Node:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise self.refuse(f"This is nested more than {MAX_NESTING} deep. Simplify it.")
        if self.next.kind in ("+", "-"):
            sign, operand = self.take(), self._signed()
            node = Negate(operand, position=sign.position) if sign.kind == "-" else operand
        else:
            node = self._power()
        self.depth -= 1
        return node

    def _power(self) -> Node:
        base = self._operand()
        position = self.next.position
        if self.next.kind == "superscript":
            digits = self.next.text.translate(str.maketrans(_SUPERSCRIPTS, "0123456789"))
            return Power(base, self._number(digits), position=position)
        if self.next.kind == "^":
            self.take()
            return Power(base, self._signed(), position=position)
        return base

    def _number(self, digits: str) -> Number:
        if math.isinf(value := float(digits)):
            raise self.refuse("This number is too large.")
        return Number(value, position=self.take().position)

    def _operand(self) -> Node:
        kind, text, position = self.next
        if kind == "number":
            return self._number(text)
        if kind == "name":
            self.take()
            is_call = self.next.kind == "(" and (self.functions is None or text in self.functions)
            return self._call(text, position) if is_call else Name(text, position=position)
        if kind == "backticks":
            return Name(self.take().text[1:-1].replace("``", "`"), position=position)
        if kind == "text" and not self.is_math:
            return Text(self.take().text[1:-1], position=position)
        if kind == "." and not self.is_math:
            return Dot(position=self.take().position)
        self.expect("(", "Expected a name, a number or '(' here.")
        inner = self.sum()
        self.expect(")", "Expected ')' here.")
        return inner

    def _call(self, function: str, position: int) -> Call:
        arguments: list[Node] = []
        keywords: list[tuple[str, Node]] = []
        while not (arguments or keywords) or self.next.kind == ",":
            self.take()
            if self.next.kind == "name" and self.tokens[self.index + 1].kind == "=":
                keyword = self.take().text
                self.take()
                keywords.append((keyword, self.sum()))
            else:
                arguments.append(self.sum())
        self.expect(")", f"Expected ')' to close {function}(.")
        return Call(function, tuple(arguments), tuple(keywords), position=position)
