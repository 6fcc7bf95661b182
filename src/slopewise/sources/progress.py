"""Long work reports how far it has come, to whoever is watching."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[float], None]
Watcher = Callable[[str, float | None], AbstractContextManager[Advance]]

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def tracking(task: str, total: float | None) -> AbstractContextManager[Advance]:
    """Wraps a piece of work, and gives a function to call with the size of each step that ends."""
    watcher = _watcher.get()
    return watcher(task, total) if watcher else nullcontext(lambda _: None)


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Has the watcher wrap all tracked work that starts in this block."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)
