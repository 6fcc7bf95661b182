"""The parsed form of a formula or an objective. Equal trees compare equal wherever they stood."""

from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass(frozen=True)
class _Located:
    position: int = field(default=0, compare=False, kw_only=True)


@dataclass(frozen=True)
class Number(_Located):
    value: float


@dataclass(frozen=True)
class Name(_Located):
    name: str


@dataclass(frozen=True)
class Text(_Located):
    """A quoted string, as in C(g, ref="b")."""

    value: str


@dataclass(frozen=True)
class Dot(_Located):
    """A formula's '.', which stands for every other column."""


@dataclass(frozen=True)
class Negate(_Located):
    operand: Node


@dataclass(frozen=True)
class Power(_Located):
    base: Node
    exponent: Node


@dataclass(frozen=True)
class Chain(_Located):
    """Operators of one precedence, applied left to right. Flat, so that a long sum is not a deep tree."""

    first: Node
    rest: tuple[tuple[str, Node], ...]


@dataclass(frozen=True)
class Call(_Located):
    function: str
    arguments: tuple[Node, ...]
    keywords: tuple[tuple[str, Node], ...] = ()


Node = Number | Name | Text | Dot | Negate | Power | Chain | Call


def children(node: Node) -> tuple[Node, ...]:
    """The operands of a node. A call's keywords are settings, not operands."""
    match node:
        case Negate(operand):
            return (operand,)
        case Power(base, exponent):
            return base, exponent
        case Chain(first, rest):
            return first, *(operand for _, operand in rest)
        case Call(_, arguments):
            return arguments
    return ()


def walk(node: Node) -> Iterator[Node]:
    """A node and all its operands, in reading order."""
    yield node
    for child in children(node):
        yield from walk(child)
