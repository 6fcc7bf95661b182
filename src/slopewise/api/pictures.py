"""Figures written to files."""

from __future__ import annotations

from typing import TYPE_CHECKING

from slopewise.api.output import PathLike, as_path, replacing
from slopewise.errors import SlopewiseError, quoted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = ("png", "svg", "pdf", "jpg", "jpeg", "webp")


def picture_format(path: PathLike) -> str:
    """The format that a path's extension names. Call it before long work, to refuse a bad path early."""
    target = as_path(path)
    kind = target.suffix.lower().removeprefix(".")
    if kind not in FORMATS:
        endings = ", ".join(f".{name}" for name in FORMATS)
        raise SlopewiseError(f"Cannot tell a picture format from {quoted(path, 200)}. End it with {endings}.")
    if not target.parent.is_dir():
        raise SlopewiseError(
            f"Cannot write {quoted(path, 200)}: there is no folder {quoted(target.parent, 200)}. "
            "Create it, or choose another path."
        )
    return kind


def save_figure(figure: Figure, path: PathLike) -> None:
    """Write a figure in the format of the path's extension. The file appears whole or not at all."""
    from slopewise.present.figures import rendered

    content = rendered(figure, picture_format(path))
    with replacing(path) as file:
        file.write(content)
