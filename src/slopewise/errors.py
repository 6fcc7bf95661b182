"""Refusals and warnings. Each names its cause and the next step."""

import difflib
import os
import re
import sys
import warnings
from collections.abc import Collection, Iterable

# C0 and C1 controls, line separators, bidirectional overrides and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PACKAGE = os.path.dirname(__file__) + os.sep


def printable(text: str) -> str:
    """The text with its control characters spelt out, so that a terminal cannot obey them."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def _printable_lines(message: str) -> str:
    return "\n".join(map(printable, message.split("\n")))


class SlopewiseError(ValueError):
    """Input that slopewise refuses."""

    def __init__(self, message: str) -> None:
        super().__init__(_printable_lines(message))


class SlopewiseWarning(UserWarning):
    """A result that stands, but needs a second look."""


def warn(message: str) -> None:
    """Warn, pointing at the first caller outside slopewise."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(_printable_lines(message), SlopewiseWarning, stacklevel=level)


def quoted(text: object, longest: int = 60) -> str:
    """A user's name or cell, fit to stand in a message."""
    shown = printable(str(text))
    return f"'{shown if len(shown) <= longest else shown[: longest - 1] + '…'}'"


def listed(items: Iterable[str], most: int = 8) -> str:
    """'a', 'a and b', 'a, b and c', or the first few and a count of the rest."""
    words = list(items)
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(count: int, noun: str) -> str:
    """'1 row' or '1,200 rows'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggestion(word: str, choices: Iterable[str]) -> str:
    """' Did you mean ...?' for the nearest choice, or nothing if none is near."""
    folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.casefold()[:200], folded, n=1)
    return f" Did you mean {quoted(folded[nearest[0]])}?" if nearest else ""


def choose(option: str, value: object, choices: Collection[str]) -> str:
    """The choice that an option's value names, in any case."""
    for choice in choices:
        if isinstance(value, str) and value.casefold() == choice.casefold():
            return choice
    raise SlopewiseError(f"{option} cannot be {quoted(value)}. Use one of: {', '.join(choices)}.")


def needs_extra(subject: str, extra: str) -> str:
    command = f'pip install ".[{extra}]"'
    return f"{subject} needs the {extra} extra. In slopewise's folder, install it with: {command}"
