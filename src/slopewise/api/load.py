"""The envelope that every saved model shares: format, version, kind and checksum."""

import hashlib
import json
from importlib import import_module
from typing import Any

from slopewise.api.output import PathLike, as_path, replacing
from slopewise.errors import SlopewiseError, quoted

FORMAT, VERSION = "slopewise", 1
# Each kind's module has `restore(content)`. A file only ever chooses among these.
_KINDS = {
    "model": "model_file",
    "penalized": "penalized",
    "groups": "groups",
    "responses": "responses",
    "wide": "wide",
}


def _checksum(content: Any) -> str:
    """Of the content's meaning, so that indenting the file or changing its line ends does no harm."""
    canonical = json.dumps(json.loads(json.dumps(content), parse_int=float), sort_keys=True)
    return hashlib.sha256(canonical.encode()).hexdigest()


def save(path: PathLike, kind: str, content: dict[str, Any]) -> None:
    envelope = {"format": FORMAT, "version": VERSION, "kind": kind, "checksum": _checksum(content)}
    text = json.dumps(envelope | {"content": content}, indent=1, allow_nan=False)
    with replacing(path) as file:
        file.write(text.encode() + b"\n")


def load(path: PathLike) -> Any:
    """Reads a model that `save` wrote. Loading runs no code from the file."""
    shown = quoted(path, 200)
    damaged = SlopewiseError(
        f"{shown} is damaged, or is not a slopewise model. Check the path, or save the model again."
    )
    file = as_path(path)
    try:
        saved = json.loads(file.read_bytes())
    except OSError as error:
        raise SlopewiseError(f"Cannot read the model {shown}: {error.strerror}. Check the path.") from None
    except ValueError, RecursionError:
        raise damaged from None
    if (
        not isinstance(saved, dict)
        or saved.get("format") != FORMAT
        or not isinstance(saved.get("version"), int)
    ):
        raise damaged
    if saved["version"] > VERSION:
        raise SlopewiseError(
            f"{shown} has format version {saved['version']}, but this slopewise reads up to {VERSION}. "
            "Upgrade to a newer slopewise."
        )
    try:
        if saved["version"] == VERSION and saved["checksum"] == _checksum(saved["content"]):
            return import_module(f"slopewise.api.{_KINDS[saved['kind']]}").restore(saved["content"])
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
        raise damaged from error
    raise damaged
