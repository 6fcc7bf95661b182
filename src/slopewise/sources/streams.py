"""A file's bytes: unpacked, as UTF-8, and with one kind of line end."""

import codecs
import importlib
import itertools
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

import numpy as np

from slopewise.errors import SlopewiseError
from slopewise.sources.hints import option

FIRST_READ = 2**20
READ = 2**22
_SLICE = 2**18  # Fits the processor's cache.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_PACKINGS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"BZh91AY": "bz2", b"\xfd7zXZ\x00": "lzma"}


class File(NamedTuple):
    path: str
    label: str  # What messages call it.
    short: str = ""  # What a summary calls it. That may be saved and shared, so it names no folder.


class Read(NamedTuple):
    data: bytes
    share: float  # Of the file on disk.


class Stamp(NamedTuple):
    """A file's size and time. Passes over a file whose stamp has changed would not agree."""

    file: File
    size: int
    time: int


def stamp_of(file: File) -> Stamp:
    with refusing(file):
        status = os.stat(file.path)
    return Stamp(file, status.st_size, status.st_mtime_ns)


def check_stamps(stamps: list[Stamp]) -> None:
    for stamp in stamps:
        if stamp_of(stamp.file) != stamp:
            raise SlopewiseError(
                f"{stamp.file.label} changed while it was being read. Let it be completed, or use a copy."
            ) from None


def packing(start: bytes) -> str | None:
    return next((name for magic, name in _PACKINGS.items() if start.startswith(magic)), None)


@contextmanager
def refusing(file: File, *errors: type[BaseException]) -> Iterator[None]:
    """Turns a failure to read into a refusal."""
    errors += (OSError, EOFError, zlib.error)
    try:
        yield
    except errors as error:
        if reason := getattr(error, "strerror", None):
            raise SlopewiseError(f"Cannot read {file.label}: {reason}. Check the path.") from None
        reason = str(error).strip().split("\n")[0][:200].rstrip(".")
        raise SlopewiseError(
            f"Cannot read {file.label}, which seems truncated or damaged: {reason}. Save or download "
            "it again."
        ) from None


def unpacked(file: File, first: int = 0) -> Iterator[Read]:
    with refusing(file), open(file.path, "rb") as raw:
        size, done = max(os.fstat(raw.fileno()).st_size, 1), 0
        stream: IO[bytes] = raw
        errors: list[type[BaseException]] = []
        if name := packing(raw.peek(8)):
            library = importlib.import_module(f"compression.{name}")
            stream = library.open(raw)
            errors = [
                getattr(library, error) for error in ("ZstdError", "LZMAError") if hasattr(library, error)
            ]
        with refusing(file, *errors):
            # Opening a file takes its first read and a look at the second, so those are short.
            sizes = itertools.chain([first or FIRST_READ, FIRST_READ // 8], itertools.repeat(READ))
            while data := stream.read(next(sizes)):
                yield Read(data, (raw.tell() - done) / size)
                done = raw.tell()


def first_bytes(file: File, count: int = 4096) -> bytes:
    return next((read.data for read in unpacked(file, count)), b"")


def encoding_of(file: File) -> str:
    sample = first_bytes(file, 200_000)
    if sample.isascii() and b"\0" not in sample:  # No evidence, and asking would cost a tenth of a second.
        return "utf-8"
    import chardet

    return codecs.lookup(chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"] or "utf-8").name


def _is_ascii(data: bytes) -> bool:
    """Unlike bytes.isascii, this lets other threads run."""
    return bool(np.frombuffer(data, np.uint8).max(initial=0) < 128)


def count_byte(data: bytes, byte: bytes) -> int:
    """Several times faster than bytes.count."""
    codes = np.frombuffer(data, np.uint8)
    return sum(
        int(np.count_nonzero(codes[at : at + _SLICE] == byte[0])) for at in range(0, len(data), _SLICE)
    )


def count_lines(data: bytes) -> int:
    return count_byte(data, b"\n")


def decoded(file: File, encoding: str) -> Iterator[Read]:
    """UTF-8 with no mark, in which every line ends in LF or CRLF."""
    name = codecs.lookup(encoding).name
    decoder = codecs.getincrementaldecoder(name)()
    ascii_passes = name in ("utf-8", "utf-8-sig", "cp1252", "iso8859-1")
    held, count = b"", 0
    try:
        for count, (data, share) in enumerate(unpacked(file)):
            if not (ascii_passes and count and _is_ascii(data) and not decoder.getstate()[0]):
                text = decoder.decode(data)
                data = data if name.startswith("utf-8") else text.encode()
                if "\ufeff" in text:  # Files joined end to end keep their marks.
                    data = data.replace(b"\n" + codecs.BOM_UTF8, b"\n")
            data = held + data if count else data.removeprefix(codecs.BOM_UTF8)
            data, held = (kept := data.rstrip(b"\r")), data[len(kept) :]  # An LF may come with the next read.
            yield Read(_mended(data), share)
        decoder.decode(b"", final=True)
    except UnicodeError as error:
        raise _undecodable(file, name, error) from None
    if held:
        yield Read(b"\n", 0)


def _mended(data: bytes) -> bytes:
    if b"\r" not in data:
        return data
    if b"\n" in data:
        codes = np.frombuffer(data, np.uint8)
        windows = (codes[at : at + _SLICE + 1] for at in range(0, len(data), _SLICE))
        if not data.endswith(b"\r") and not any(((w[:-1] == 13) & (w[1:] != 10)).any() for w in windows):
            return data
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n")
    return data.replace(b"\r", b"\n")


def _undecodable(file: File, encoding: str, error: UnicodeError) -> SlopewiseError:
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    try:
        for read in unpacked(file):
            line += decoder.decode(read.data).count("\n")
    except UnicodeDecodeError as again:
        line += again.object[: again.start].count(b"\n")
    except UnicodeError:
        pass
    byte = f" (byte 0x{error.object[error.start]:02X})" if isinstance(error, UnicodeDecodeError) else ""
    return SlopewiseError(
        f"Line {line} of {file.label} is not {encoding} text{byte}. Correct it, or name the file's encoding, "
        f"such as cp1252, with {option('encoding')}."
    )
