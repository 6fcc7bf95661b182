import base64
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from alone import quietly, with_gaps
from oracle import assert_close, mixed_table

import slopewise as sw

FIXTURES = Path(__file__).parent.parent / "fixtures"
TERMS = "flipper_length_mm + sex"


@pytest.mark.parametrize(
    "fit",
    [
        lambda table: sw.fit_groups("y ~ poly(a, 2) + h", table, by=["flag", "k", "third"], weights="w"),
        lambda table: sw.fit_groups("huge ~ a", table, by="g"),
        lambda table: sw.fit_responses("y + log(b) + huge ~ center(a) * g", table, weights="w"),
        lambda table: sw.fit_responses("b + huge + c ~ a + h", table),
    ],
)
def test_a_saved_result_opens_whole(fit, tmp_path):
    table = with_gaps(mixed_table(), "y")
    table |= {"huge": table["w"] * 1e200, "third": table["k"] / 3}
    models = fit(table)
    models.save(tmp_path / "models.json")
    loaded = sw.load(tmp_path / "models.json")
    assert repr(loaded) == repr(models)
    assert loaded.tidy()[:, :1].equals(models.tidy()[:, :1])
    assert_close([loaded.coef, loaded.se], [models.coef, models.se], 1e-12)
    assert_close(quietly(loaded.predict, table), quietly(models.predict, table), 1e-12)


def test_a_saved_file_holds_no_row(tmp_path):
    table = mixed_table() | {"k": np.append(np.arange(239) % 3, 7)}
    models = sw.fit_groups("y ~ a", table, by="k", weights="w")
    models.save(tmp_path / "groups.json")
    content = json.loads((tmp_path / "groups.json").read_text())["content"]
    saved = np.frombuffer(base64.b64decode(content["shifts"]) + base64.b64decode(content["sums"]))
    assert not np.isin(saved, [table["y"], table["a"], table["w"]]).any()
    assert sw.load(tmp_path / "groups.json").tidy().equals(models.tidy())


def test_groups_of_format_version_1_still_predict(cli, penguins):
    scored = cli("predict", FIXTURES / "groups-v1.json", penguins)
    gentoo = pl.read_csv(io.StringIO(scored.stdout), null_values="NA").filter(species="Gentoo")
    expected = quietly(sw.fit(f"body_mass_g ~ {TERMS}", gentoo).predict_interval, gentoo)
    assert_close(gentoo.select("prediction", "lower", "upper").to_numpy(), expected[:, :3])


def test_responses_of_format_version_1_still_predict(cli, penguins):
    scored = pl.read_csv(io.StringIO(cli("predict", FIXTURES / "responses-v1.json", penguins).stdout))
    for response in ("body_mass_g", "log(bill_length_mm)"):
        expected = quietly(sw.fit(f"{response} ~ {TERMS}", penguins).predict_interval, penguins)
        assert_close(scored.select(f"{response}_prediction", f"{response}_lower").to_numpy(), expected[:, :2])
    assert np.isnan(scored["body_mass_g_upper"].to_numpy()).sum() == 11


def test_small_inputs_load_no_compiler():
    script = """
import sys, slopewise as sw
data = {"y": [1, 3, 2, 5, 4, 7], "z": [2, 1, 4, 3, 3, 9], "x": [1, 2, 3, 4, 5, 6], "k": [1, 2] * 3}
str([sw.fit_groups("y ~ x", data, "k"), sw.fit_rolling("y ~ x", data, 4)])
str([sw.fit_responses("y + z ~ x", data)])
print(sorted({"numba", "pandas", "matplotlib"} & set(sys.modules)))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"
