"""Whatever a user passes as data becomes a source."""

from collections.abc import Sequence
from typing import Any

from slopewise.errors import SlopewiseError
from slopewise.sources.base import Source
from slopewise.sources.memory import memory_source


def open_source(data: Any, names: Sequence[str] = ()) -> Source:
    """The source for some data, to use in a `with` block. The names help to find a file's header."""
    if isinstance(data, Source):
        return data.borrowed()
    if (source := memory_source(data)) is not None:
        return source
    raise SlopewiseError(f"Cannot read a {type(data).__name__}.")
