import math

import pytest

import slopewise as sw
from slopewise.sources import records, streams
from slopewise.sources.base import Kind, Request
from slopewise.sources.opening import open_source


def _cells(data, names=(), *, numbers=None, labels=None):
    """Columns as lists, with None where missing: each by its own kind, unless the request is spelt out."""
    with open_source(data, names) as source:
        if numbers is None and labels is None:
            wanted = names or source.names
            labels = [name for name in wanted if source.column(name).kind in (Kind.TEXT, Kind.BOOLEAN)]
            numbers = [name for name in wanted if name not in labels]
        request = Request(tuple(numbers or ()), tuple(labels or ()))
        columns, rows = {name: [] for name in request.numbers + request.labels}, 0
        for block in source.map(request, lambda block: block):
            assert block.start == rows
            rows += block.rows
            for name, values in zip(request.numbers, block.numbers, strict=True):
                columns[name] += [None if math.isnan(value) else value for value in values.tolist()]
            for name, (codes, levels) in zip(request.labels, block.labels, strict=True):
                assert len(set(levels)) == len(levels)
                columns[name] += [None if code < 0 else levels[code] for code in codes]
        return columns


@pytest.fixture(scope="session")
def cells():
    return _cells


@pytest.fixture
def saved(tmp_path):
    """Saves text or bytes, and gives it back as data with the hints."""

    def save(content, name="data.csv", **hints):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return sw.read(tmp_path / name, **hints)

    return save


@pytest.fixture
def small_chunks(monkeypatch):
    """Cuts a file of a few kilobytes into many chunks."""
    monkeypatch.setattr(streams, "FIRST_READ", 1500)
    monkeypatch.setattr(streams, "READ", 701)
    monkeypatch.setattr(records, "_SHORTEST_TAIL", 300)
