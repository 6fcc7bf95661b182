"""What workers do with files. Each task opens its file afresh, so a worker holds nothing that can be lost."""

import contextlib
import dataclasses
import glob
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from slopewise.errors import SlopewiseError, printable, quoted
from slopewise.sources.base import Block
from slopewise.sources.cluster.partition import Partition
from slopewise.sources.cluster.tree import Outcome, refusal
from slopewise.sources.fields import Field
from slopewise.sources.files import Scratch, matching_paths, open_part
from slopewise.sources.hints import Hints
from slopewise.sources.labels import LookAlikes
from slopewise.sources.names import Header
from slopewise.sources.parts import Part, Piece, ScannedPart
from slopewise.sources.streaming import StreamSource
from slopewise.sources.streams import File


class Reading(NamedTuple):
    """How every file of a source is read."""

    names: tuple[str, ...]  # They help to find the header.
    hints: Hints


def find(folder: str, patterns: Sequence[str]) -> Outcome[list[File]]:
    """The files that paths and patterns mean. A relative one starts from the client's folder."""
    files = []
    for given in patterns:
        is_relative = not (os.path.isabs(given) or re.match(r"\w+://", given))
        prefix = os.path.join(folder, "") if is_relative else ""
        whole = prefix + given if os.path.exists(prefix + given) else glob.escape(prefix) + given
        try:
            paths = matching_paths(whole)
        except SlopewiseError as error:
            advice = " The workers looked there: each must see the files under the same path."
            return refusal(SlopewiseError(f"{error}{advice}"))
        for path in paths:
            if not os.path.isfile(path):
                return refusal(not_a_file(quoted(given, 200)))
            files.append(File(path, printable(path.removeprefix(prefix)), printable(os.path.basename(path))))
    return Outcome(files)


def not_a_file(what: str) -> SlopewiseError:
    return SlopewiseError(
        f"A cluster's workers cannot read {what}, which is not a file on disk. Save it where they can all "
        "see it, or leave out the scheduler."
    )


class Description(Part):
    """A file as the client knows it: everything but its rows."""

    def __init__(self, part: Part, is_sliceable: bool) -> None:
        self.label, self.header, self.dtypes, self.rows = part.label, part.header, part.dtypes, part.rows
        self.is_sliceable = is_sliceable
        self.fields: dict[int, Field | SlopewiseError] = {}
        self.tidying: list[str] = []

    def field(self, position: int) -> Field:
        if isinstance(field := self.fields[position], SlopewiseError):
            raise field
        return field

    def pieces(self, numbers: Collection[int], others: Collection[int]) -> Iterator[Piece]:
        raise TypeError("Only workers read the rows.")

    def notes(self) -> list[str]:
        return self.tidying


def describe(reading: Reading, names: Sequence[str] | None, file: File) -> Outcome[list[Description]]:
    """The file's header, and what the named columns hold, or all of them."""
    with contextlib.closing(Scratch()) as scratch:
        try:
            part = open_part(file, reading.names, reading.hints, scratch)
        except SlopewiseError as error:
            return refusal(error)
        description = Description(part, isinstance(part, ScannedPart) and part._file == file)
        named = (position for name in names or () for position in part.header.matches(name))
        for position in range(len(part.dtypes)) if names is None else named:
            try:
                description.fields[position] = part.field(position)
            except SlopewiseError as error:  # It counts only if the column is used.
                description.fields[position] = SlopewiseError(str(error))
    return Outcome([description])


class _Slice(ScannedPart):
    """Some rows of a Parquet or Arrow file, whose columns are judged by the whole."""

    def __init__(self, whole: ScannedPart, rows: range) -> None:
        vars(self).update(vars(whole))
        self._whole, self._offset, self._kept = whole, rows.start, None
        self._frame, self.rows = whole._frame.slice(rows.start, len(rows)), len(rows)

    @property
    def _group_ends(self) -> list[int]:
        ends = (end - self._offset for end in self._whole._group_ends)
        return [*(end for end in ends if 0 < end < self.rows), self.rows]

    def field(self, position: int) -> Field:
        return self._whole.field(position)

    def place(self, row: int) -> str:
        return super().place(self._offset + row)


class _Unreported(LookAlikes):
    """The client compares the levels of all files, and warns."""

    def add(self, *_: object) -> None:
        pass

    def report(self) -> None:
        pass


def column_order(wanted: list[str], own: list[str]) -> list[int]:
    return list(range(len(own))) if own == wanted else list(map(Header(own).position, wanted))


class FilePartition(StreamSource, Partition):
    _is_reread = False

    def __init__(
        self,
        reading: Reading,
        used: Sequence[str],
        schema: Mapping[str, pl.DataType],
        start: int | None,
        file: File,
        rows: range | None,
    ) -> None:
        with contextlib.ExitStack() as on_failure:
            scratch = on_failure.enter_context(contextlib.closing(Scratch()))
            part = open_part(file, reading.names, reading.hints, scratch)
            for name in used:  # The notes speak of every column that the client has asked about.
                part.field(part.header.position(name, part.label))
            on_failure.pop_all()
        if rows is not None and isinstance(part, ScannedPart):
            part = _Slice(part, rows)
        super().__init__([part], scratch)
        self.start, self._starts, self._look_alikes = start, {part: start or 0}, _Unreported()
        self._schema = schema

    def placed(self, block: Block) -> Block:
        """Whole rows take the columns' order and types that all files share."""
        if (table := block.whole_rows) is not None:
            columns = zip(self._schema.items(), column_order(list(self._schema), table.columns), strict=True)
            whole = {name: table.to_series(at).cast(dtype) for (name, dtype), at in columns}
            block = dataclasses.replace(block, whole_rows=pl.DataFrame(whole))
        return super().placed(block)

    def locate(self, row: int) -> str:
        return super().locate(self.position(row))

    def notes(self) -> tuple[str, ...]:
        return tuple(self._parts[0].notes())
