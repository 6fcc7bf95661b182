"""Files that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from slopewise.errors import SlopewiseError, quoted

PathLike = str | os.PathLike[str]


def as_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise SlopewiseError(f"Expected the path of a file, not {type(path).__name__}.")
    return Path(path).expanduser()


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file to write, which takes the path's place only when the block ends without an error."""
    target = as_path(path)
    try:
        if target.exists() and not target.is_file():
            with target.open("wb") as device:  # A pipe or /dev/stdout must be written, not replaced.
                yield device
            return
        target = target.resolve()
        draft = target.with_name(f".slopewise-{secrets.token_hex(6)}.part")
        try:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        reason = error.strerror or error
        raise SlopewiseError(f"Cannot write {quoted(path, 200)}: {reason}. Choose another path.") from None
