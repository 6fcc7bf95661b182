"""Hypotheses such as "a = b, 2 c = 1", as rows of weights on the coefficients."""

import itertools
import re
from collections.abc import Sequence

from slopewise.errors import SlopewiseError, listed, quoted, suggestion
from slopewise.syntax.parser import parse_math, refusal
from slopewise.syntax.tree import Chain, Name, Negate, Node, Number

_Linear = dict[int, float]  # Weights by coefficient, and the constant under -1.
_ADVICE = "Write restrictions such as 'a = b, 2 * c = 1'."


def parse_restrictions(text: str, names: Sequence[str]) -> list[list[float]]:
    """One row for each restriction: weights and then a constant, whose sum is zero if it holds."""
    if not isinstance(text, str) or not text.strip():
        raise SlopewiseError(f"The hypothesis must be text. {_ADVICE}")
    masked, places = _masked(text, names)
    rows = []
    for restriction in re.finditer("[^,]+", masked):
        sides = []
        for side in re.finditer("[^=]+", restriction[0]):
            start = restriction.start() + side.start()
            try:
                tree = parse_math(" " * start + side[0], ())
            except SlopewiseError:
                raise refusal(
                    text, start, f"Cannot read this. {_ADVICE} The names are {listed(names)}."
                ) from None
            sides.append(_linear(tree, text, places, names))
        if len(sides) == 1 and "=" not in restriction[0]:
            sides.append({})
        for left, right in itertools.pairwise(sides):
            rows.append([left.get(key, 0.0) - right.get(key, 0.0) for key in (*range(len(names)), -1)])
        if len(sides) < 2 or not all(any(row[:-1]) for row in rows):
            raise refusal(text, restriction.start(), f"This restricts no coefficient. {_ADVICE}")
    if not rows:
        raise refusal(text, 0, f"This restricts no coefficient. {_ADVICE}")
    return rows


def _masked(text: str, names: Sequence[str]) -> tuple[str, dict[int, int]]:
    """The text with each name, whatever symbols it holds, turned into a plain one of the same length."""
    choices = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    places = {}

    def mask(match: re.Match[str]) -> str:
        places[match.start()] = names.index(match[1] or match[2])
        return "_" * len(match[0])

    pattern = rf"`({choices})`|(?<![^\W\d])({choices})(?![\w.\[:(])"
    return re.sub(pattern, mask, text), places


def _linear(node: Node, text: str, places: dict[int, int], names: Sequence[str]) -> _Linear:
    match node:
        case Number(value):
            return {-1: value}
        case Name(name) if node.position in places and not name.strip("_"):
            return {places[node.position]: 1.0}
        case Name():
            word = re.split(r"[\s=,+*/-]", text[node.position :])[0]
            hint = suggestion(word, names) or f" The names are {listed(names)}."
            raise refusal(text, node.position, f"There is no coefficient {quoted(word)}.{hint}")
        case Negate(operand):
            return _scaled(_linear(operand, text, places, names), -1)
        case Chain(first, rest):
            total = _linear(first, text, places, names)
            for operator, operand in rest:
                other = _linear(operand, text, places, names)
                if operator in "+-":
                    other = _scaled(other, 1 if operator == "+" else -1)
                    total = {key: total.get(key, 0.0) + other.get(key, 0.0) for key in total | other}
                elif list(other) == [-1] and (operator == "*" or other[-1]):
                    total = _scaled(total, other[-1] if operator == "*" else 1 / other[-1])
                elif list(total) == [-1] and operator == "*":
                    total = _scaled(other, total[-1])
                else:
                    break
            else:
                return total
    raise refusal(text, node.position, f"This is not linear in the coefficients. {_ADVICE}")


def _scaled(linear: _Linear, factor: float) -> _Linear:
    return {key: weight * factor for key, weight in linear.items()}
