"""Each analysis gives the local answer on worker processes, and sends the client no rows."""

import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import slopewise as sw

FORMULA = "y ~ a + b + c + g"


def with_model(method):
    return lambda data: getattr(sw.fit(FORMULA, data), method)(data)


ANALYSES = {
    "robust errors": lambda data: sw.fit("y ~ a * g + scale(b)", data, weights="w", cov="HC3"),
    "clustered errors": lambda data: sw.fit(FORMULA, data, cluster="firm"),
    "the exact pass": lambda data: sw.fit("y ~ a + I(a + b / 1e7) + I(2 * a)", data),
    "update": with_model("update"),
    "score": with_model("score"),
    "diagnose": with_model("diagnose"),
    "correlate": sw.correlations,
    "explain": lambda data: sw.explain(FORMULA, data),
    "explain by clusters": lambda data: sw.explain(FORMULA, data, cluster="firm"),
    "select": lambda data: sw.select(FORMULA, data),
    "select by folds": lambda data: sw.select(FORMULA, data, criterion="cv"),
    "penalties": lambda data: sw.fit_penalized(FORMULA, data, folds=5),
    "groups": lambda data: sw.fit_groups("y ~ a + g", data, by="firm"),
    "responses": lambda data: sw.fit_responses("y + c ~ a + g", data),
}


def assert_same(ours, theirs):
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        ours, theirs = list(ours.values()), list(theirs.values())
    if isinstance(theirs, list | tuple):
        for one, other in zip(ours, theirs, strict=True):
            assert_same(one, other)
    elif isinstance(theirs, float):
        assert ours == pytest.approx(theirs, rel=1e-7, abs=1e-11, nan_ok=True)
    else:
        assert ours == theirs


@pytest.mark.parametrize("name", ANALYSES)
def test_workers_agree_with_one_process(client, table, name):
    analyse = ANALYSES[name]
    assert_same(analyse(dd.from_pandas(table, 5)).to_dict(), analyse(table).to_dict())


@pytest.mark.parametrize("name", ANALYSES)
def test_rows_do_not_come_to_the_client(table, name):
    def received(copies):
        sizes = []

        def get(graph, keys, **options):
            results = dask.get(graph, keys, **options)
            sizes.append(len(pickle.dumps(results)))
            return results

        rows = pd.concat([table] * copies, ignore_index=True)
        rows[["a", "b", "y"]] += np.random.default_rng(0).normal(size=(len(rows), 3))
        with dask.config.set(scheduler=get):
            ANALYSES[name](dd.from_pandas(rows, 2))
        return sum(sizes)

    # The diagnostics keep a few thousand rows to plot, which even the smaller table has.
    assert received(16) < 1.1 * received(4)


def test_predictions_of_every_kind_of_model_are_lazy(client, table):
    table = table.dropna()
    for model in (sw.fit_penalized(FORMULA, table), sw.fit_groups("y ~ a", table, by="g")):
        lazy = model.predict(dd.from_pandas(table, 4))
        assert dask.is_dask_collection(lazy)
        np.testing.assert_allclose(lazy.compute(), model.predict(table))
