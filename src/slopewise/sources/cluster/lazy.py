"""A result for each row of Dask collections, as another collection that is computed only when asked."""

import functools
import itertools
import math
import pickle
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from slopewise.sources.base import Source
from slopewise.sources.cluster.alignment import empty_piece, graph_of, is_array, known_lengths
from slopewise.sources.cluster.tables import Assemble, Probe, TablePartition, merge_probes, probe
from slopewise.sources.cluster.tree import packed
from slopewise.sources.fields import Field


class _Alone(TablePartition):
    """A partition that is computed by itself, and so cannot wait for the others to be counted."""

    number = 0

    def locate(self, row: int) -> str:
        return f"row {row + 1} of partition {self.number}" if self.start is None else super().locate(row)


def lazy_rows(
    collections: Sequence[Any],
    assemble: Assemble,
    fields: Mapping[str, Field],
    untyped: Sequence[str],
    probed: Sequence[int],
    compute: Callable[[Source], Any],
) -> Any:
    """A vector becomes a Series for a frame and an array otherwise, and a table becomes a DataFrame."""
    from dask import delayed

    job, first = packed((assemble, fields, compute)), collections[0]
    is_frame = len(collections) == 1 and not is_array(first)
    pieces = [] if is_frame else _delayed_pieces(collections)
    agreed = None
    if untyped:
        some = [[first.partitions[index]] if is_frame else pieces[index] for index in probed]
        agreed = delayed(_agreed)(*(delayed(_probe)(job, tuple(untyped), *own) for own in some))
    empty = _computed(job, None, 0, 0, *map(empty_piece, collections))
    if is_frame:
        meta = _under_index(empty, empty_piece(first))
        return first.map_partitions(_for_frame, job, agreed, meta=meta, enforce_metadata=False)

    lengths = next(filter(None, map(known_lengths, collections)), None)
    starts = [0, *itertools.accumulate(lengths)] if lengths else [None] * len(pieces)
    parts = [delayed(_computed)(job, agreed, at, starts[at], *own) for at, own in enumerate(pieces)]
    if isinstance(empty, np.ndarray):
        import dask.array as da

        sizes = zip(parts, lengths or itertools.repeat(math.nan), strict=False)
        return da.concatenate([da.from_delayed(part, (rows,), empty.dtype) for part, rows in sizes])
    import dask.dataframe as dd

    return dd.from_delayed(parts, meta=empty, verify_meta=False)


def _delayed_pieces(collections: Sequence[Any]) -> list[list[Any]]:
    from dask.delayed import Delayed
    from dask.highlevelgraph import HighLevelGraph
    from dask.tokenize import tokenize

    graph, keys = graph_of(collections)
    layer = f"slopewise-rows-{tokenize(keys)}"
    shared = HighLevelGraph.from_collections(layer, graph, dependencies=())
    return [[Delayed(key, shared, layer=layer) for key in own] for own in keys]


def _probe(job: bytes, names: Sequence[str], *pieces: Any) -> dict[str, Probe]:
    return probe(names, TablePartition(pickle.loads(job)[0], {}, None, *pieces))


def _agreed(*probes: dict[str, Probe]) -> dict[str, Field]:
    """Where the probes leave a doubt, each partition judges for itself."""
    fields = {name: probed.field() for name, probed in functools.reduce(merge_probes, probes).items()}
    return {name: field for name, field in fields.items() if field.notation.settled}


def _computed(
    job: bytes, agreed: Mapping[str, Field] | None, number: int, start: int | None, *pieces: Any
) -> Any:
    import pandas as pd

    assemble, fields, compute = pickle.loads(job)
    partition = _Alone(assemble, {**fields, **(agreed or {})}, start, *pieces)
    partition.number = number
    if partition._index is None:  # Dask's frames are made of pandas ones.
        partition._index = pd.RangeIndex(start or 0, (start or 0) + partition.rows)
    return compute(partition)


def _for_frame(piece: Any, job: bytes, agreed: Any, partition_info: Any = None) -> Any:
    number = partition_info["number"] if partition_info else 0
    return _under_index(_computed(job, agreed, number, None, piece), piece)


def _under_index(result: Any, piece: Any) -> Any:
    import pandas as pd

    is_vector = isinstance(result, np.ndarray)
    return pd.Series(result, piece.index, name="prediction", copy=False) if is_vector else result
