"""Tree to text, in one spelling however it was typed."""

from slopewise.syntax.parser import BARE_COLUMN
from slopewise.syntax.tree import Call, Chain, Name, Negate, Node, Number, Power, Text

_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, ":": 3}
_SIGN, _POWER = 4, 5
_SPACED = {"+": " + ", "-": " - ", "*": " * "}


def backticked(name: str) -> str:
    """A column's name as a formula must write it."""
    return name if BARE_COLUMN.fullmatch(name) else "`" + name.replace("`", "``") + "`"


def spell(node: Node, backticks: bool = True) -> str:
    """With backticks the text parses back to the same tree; without, it is a label to read."""

    def text(node: Node, floor: int = 0) -> str:
        match node:
            case Number(value):
                return repr(value).removesuffix(".0")
            case Name(name):
                return backticked(name) if backticks else name
            case Text(value):
                return f"'{value}'" if '"' in value else f'"{value}"'
            case Call(function, arguments, keywords):
                parts = [*map(text, arguments), *(f"{key}={text(value)}" for key, value in keywords)]
                return f"{function}({', '.join(parts)})"
            case Negate(operand):
                level, spelt = _SIGN, "-" + text(operand, _SIGN)
            case Power(base, exponent):
                level, spelt = _POWER, f"{text(base, _POWER + 1)}^{text(exponent, _SIGN)}"
            case Chain(first, rest):
                level = _PRECEDENCE[rest[0][0]]
                tail = (_SPACED.get(sign, sign) + text(operand, level + 1) for sign, operand in rest)
                spelt = text(first, level + 1) + "".join(tail)
            case _:
                return "."
        return f"({spelt})" if level < floor else spelt

    return text(node)
