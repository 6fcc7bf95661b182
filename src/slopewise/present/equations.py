"""Linear combinations as people write them."""

from collections.abc import Iterable

from slopewise.errors import SlopewiseError, quoted
from slopewise.present.document import number


def compact(value: float, digits: int = 4) -> str:
    """A number without trailing zeros."""
    mantissa, mark, exponent = number(value, digits).partition("e")
    return (mantissa.rstrip("0").rstrip(".") if "." in mantissa else mantissa) + mark + exponent


def linear_sum(constant: float, terms: Iterable[tuple[str, float]], digits: int = 4) -> str:
    """Such as '3.2 + a - 0.5 * b'."""
    if not isinstance(digits, int) or not 1 <= digits <= 17:
        raise SlopewiseError(f"digits cannot be {quoted(digits)}. Use a whole number from 1 to 17.")
    text = compact(constant, digits) if constant else ""
    for name, weight in terms:
        size = compact(abs(weight), digits)
        first, later = ("-", " - ") if weight < 0 else ("", " + ")
        sign = later if text else first
        text += sign + (name if size == "1" else f"{size} * {name}")
    return text or "0"
