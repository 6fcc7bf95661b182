"""Files that a cluster's workers read give the results and refusals of a local run."""

import gzip
import json
import socket
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from comparing import assert_same_model, refusal
from distributed import Client, LocalCluster

import slopewise as sw
from slopewise.sources.cluster import connection, files
from slopewise.sources.progress import watching


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The client's folder, which is not the workers', and whose name looks like a pattern."""
    (tmp_path / "data[1]").mkdir()
    monkeypatch.chdir(tmp_path / "data[1]")
    return Path()


def write_parts(table, count=3):
    for number, rows in enumerate(np.array_split(np.arange(len(table)), count)):
        table.iloc[rows].to_csv(f"part{9 + number}.csv", index=False)


def test_files_of_every_form_are_read_as_they_are_locally(cluster, table, folder):
    table[:0].to_csv("0.csv", index=False)
    text = table[:400].to_csv(index=False, sep=";", decimal=",")
    Path("1.csv.gz").write_bytes(gzip.compress(f"Sales report\n\n{text}".encode()))
    table[400:900][table.columns[::-1]].to_parquet("2.parquet", index=False)
    table[900:].to_json("3.jsonl", orient="records", lines=True)
    spread = sw.fit("y ~ . - firm", sw.read("*.*", scheduler=cluster), cluster="firm")
    assert_same_model(spread, sw.fit("y ~ . - firm", "*.*", cluster="firm"))
    assert "decimal commas" in " ".join(spread.notes)


def test_each_file_moves_the_progress_bar(cluster, table, folder):
    write_parts(table)
    steps = []
    with watching(lambda task, total: nullcontext(lambda step: steps.append(step / total))):
        sw.fit("y ~ a", sw.read("*.csv", scheduler=cluster))
    assert steps == [1 / 3] * 6  # Once to open them, and once to read them.


def test_a_large_parquet_file_is_shared_among_workers(cluster, table, folder, monkeypatch):
    monkeypatch.setattr(files, "SLICE_CELLS", 7 * 500)
    table.to_parquet("all.parquet")
    data = sw.read("all.parquet", scheduler=cluster)
    np.testing.assert_allclose(
        sw.fit_penalized("y ~ .", data).path["cv_mse"], sw.fit_penalized("y ~ .", table).path["cv_mse"]
    )
    table.loc[1150, "b"] = np.inf
    table.to_parquet("all.parquet")
    assert refusal(sw.fit, "y ~ b", data) == refusal(sw.fit, "y ~ b", "all.parquet")


@pytest.mark.parametrize("cell", ["oops", "inf", "1,2"])
def test_a_bad_cell_is_refused_with_the_same_words(cluster, table, folder, cell):
    table["b"] = table.b.astype(str)
    table.loc[[650, 1100], "b"] = "?!"
    write_parts(table)
    for path in folder.glob("*.csv"):
        path.write_text(path.read_text().replace("?!", cell))
    message = refusal(sw.fit, "y ~ a + b", sw.read("part*.csv", scheduler=cluster))
    assert "252 of part10.csv" in message
    assert message == refusal(sw.fit, "y ~ a + b", "part*.csv")


def test_files_that_disagree_are_refused_with_the_same_words(cluster, table, folder):
    table.to_csv("a.csv", index=False)
    table.drop(columns="c").to_csv("b.csv", index=False)
    table.assign(b="2020-01-01").to_csv("c.csv", index=False)
    for formula, paths in [("y ~ a", ["a.csv", "b.csv"]), ("y ~ b", ["a.csv", "c.csv"]), ("y ~ bb", "a.csv")]:
        assert refusal(sw.fit, formula, sw.read(paths, scheduler=cluster)) == refusal(sw.fit, formula, paths)


@pytest.mark.parametrize(("path", "words"), [("nothing*.csv", "workers looked"), ("-", "standard input")])
def test_what_workers_cannot_read_is_refused(cluster, folder, path, words):
    assert words in refusal(sw.fit, "y ~ a", sw.read(path, scheduler=cluster))


def test_the_command_line_fits_and_predicts(cluster, cli, table, folder):
    write_parts(table[:1000])
    table[1000:][table.columns[::-1]].to_csv("part12.csv", index=False)
    flag = "--scheduler", cluster.scheduler.address
    fitted = cli("fit", "y ~ .", "part*.csv", "--json", "--save", "model.json", *flag)
    assert (fitted.returncode, fitted.stderr) == (0, "")
    local = sw.fit("y ~ .", table)
    np.testing.assert_allclose([row["se"] for row in json.loads(fitted.stdout)["coefficients"]], local.se)
    assert cli("predict", "model.json", "part*.csv", "-o", "out.csv", *flag).returncode == 0
    written = pd.read_csv("out.csv")
    pd.testing.assert_frame_equal(written[table.columns], table)
    with pytest.warns(sw.SlopewiseWarning):
        np.testing.assert_allclose(written.prediction, local.predict(table))


def test_workers_with_another_version_are_refused(cluster, monkeypatch, penguins):
    monkeypatch.setattr(Client, "run", lambda *_, **__: {"a worker": "0.0.1"})
    data = sw.read(penguins, scheduler=cluster.scheduler.address)
    assert "has slopewise 0.0.1" in refusal(sw.fit, "body_mass_g ~ sex", data)


def test_an_unreachable_scheduler_is_refused(monkeypatch, penguins):
    monkeypatch.setattr(connection, "PATIENCE", 0.3)
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{listener.getsockname()[1]}"
    message = refusal(sw.fit, "body_mass_g ~ sex", sw.read(penguins, scheduler=address))
    assert message.startswith(f"Cannot reach a Dask scheduler at '{address}'")


@pytest.mark.parametrize("address", ["", "127.0.0.1", "tcp://127.0.0.1:port", "pigeon://127.0.0.1:1", 8786])
def test_what_is_not_an_address_is_refused(penguins, address):
    assert "scheduler cannot be" in refusal(sw.fit, "body_mass_g ~ sex", sw.read(penguins, scheduler=address))


def test_a_scheduler_without_workers_is_refused(monkeypatch, penguins):
    monkeypatch.setattr(connection, "PATIENCE", 0.5)
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as empty:
        data = sw.read(penguins, scheduler=empty.scheduler_address)
        assert "has no workers" in refusal(sw.fit, "body_mass_g ~ sex", data)
