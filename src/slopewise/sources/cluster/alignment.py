"""Dask collections that hold different columns of the same rows, cut into the same partitions."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from slopewise.errors import SlopewiseError, quoted
from slopewise.sources.cluster import holds_dask, is_dask
from slopewise.sources.memory import common_length


def is_array(collection: Any) -> bool:
    return type(collection).__module__.startswith("dask.array")


def partition_count(collection: Any) -> int:
    return int(collection.numblocks[0] if is_array(collection) else collection.npartitions)


def known_lengths(collection: Any) -> tuple[int, ...] | None:
    """Each partition's rows, if that is known without computing."""
    if is_array(collection) and not any(map(math.isnan, collection.chunks[0])):
        return tuple(collection.chunks[0])
    return None


def empty_piece(collection: Any) -> Any:
    """A partition with no rows, which shows the columns and their types."""
    if is_array(collection):
        return np.empty((0, *collection.shape[1:]), collection.dtype)
    from dask.dataframe.utils import make_meta

    return make_meta(collection)


def aligned(named: Mapping[str, Any]) -> list[Any]:
    """The values as Dask collections whose partitions pair up by position. At least one is Dask's already."""
    values = [_by_rows(name, value) for name, value in named.items()]
    if all(map(is_dask, values)) and len({(partition_count(v), known_lengths(v)) for v in values}) == 1:
        return values
    lengths = [_lengths(value) if is_dask(value) else (len(value),) for value in values]
    common_length(list(named), list(map(sum, lengths)))
    chunks = next(own for own, value in zip(lengths, values, strict=True) if is_dask(value))
    return [_recut(value, own, chunks) for own, value in zip(lengths, values, strict=True)]


def _by_rows(name: str, value: Any) -> Any:
    if not is_dask(value):
        if holds_dask(value):
            raise SlopewiseError(f"{name} holds several Dask collections. Join them into one array or frame.")
        value = np.asanyarray(value, object if isinstance(value, list | tuple) else None)
    if not getattr(value, "ndim", 0):
        raise SlopewiseError(f"{quoted(name)} is a single value. Pass an array with one value for each row.")
    if is_array(value) and any(blocks > 1 for blocks in value.numblocks[1:]):
        return value.rechunk(dict.fromkeys(range(1, value.ndim), -1))
    return value


def _lengths(collection: Any) -> tuple[int, ...]:
    if is_array(collection):
        return known_lengths(collection) or tuple(collection.copy().compute_chunk_sizes().chunks[0])
    with _as_partitioned():
        return tuple(collection.map_partitions(len).compute())


def _recut(value: Any, lengths: tuple[int, ...], chunks: tuple[int, ...]) -> Any:
    import dask.array as da

    if not is_dask(value):
        return da.from_array(value, (chunks, *value.shape[1:]), name=False)
    if lengths == chunks:
        return value
    if not is_array(value):
        with _as_partitioned():
            value = value.to_dask_array(lengths=lengths)
    whole = da.Array(value.dask, value.name, (lengths, *value.chunks[1:]), meta=value)
    return whole.rechunk({0: chunks})


def _as_partitioned() -> Any:
    """Dask may join small files into one partition, differently for each choice of columns, unless told."""
    import dask

    return dask.config.set({"optimization.tune.active": False})


def graph_of(collections: Sequence[Any]) -> tuple[dict[Any, Any], list[tuple[Any, ...]]]:
    """The tasks that compute the collections, and for each partition its key in each of them."""
    import dask
    from dask.core import flatten

    arrays = [each for each in collections if is_array(each)]
    graph: dict[Any, Any] = {}
    if arrays:  # Together, so that what they share is computed once.
        shared = dask.highlevelgraph.HighLevelGraph.merge(*(each.__dask_graph__() for each in arrays))
        graph.update(arrays[0].__dask_optimize__(shared, [each.__dask_keys__() for each in arrays]))
    keys = []
    for each in collections:
        if not is_array(each):
            if len(collections) == 1:
                each = each.optimize()
            else:
                with _as_partitioned():
                    each = each.optimize(fuse=False)
            graph.update(each.__dask_graph__())
        keys.append(list(flatten(each.__dask_keys__())))
    return graph, list(zip(*keys, strict=True))
