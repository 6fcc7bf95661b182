import io
import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
import statsmodels.formula.api as smf
from oracle import assert_close
from rich.cells import cell_len

import slopewise as sw

FORMULA = "body_mass_g ~ flipper_length_mm + species * sex"


def test_fit_prints_strict_json(cli, penguins):
    done = cli("fit", FORMULA + " + I(2 * flipper_length_mm)", penguins, "--json")
    result = json.loads(done.stdout, parse_constant=pytest.fail)
    reference = smf.ols(FORMULA, pd.read_csv(penguins)).fit()
    estimates = {row["term"]: row["estimate"] for row in result["coefficients"]}
    assert estimates.pop("I(2 * flipper_length_mm)") is None
    assert_close(list(estimates.values()), reference.params[list(estimates)])
    assert_close([result["nobs"], result["r2"], result["dropped"]["rows"]], [333, reference.rsquared, 11])


def test_predict_keeps_the_columns_and_rows(cli, penguins, tmp_path):
    cli("fit", FORMULA, "-", "--save", tmp_path / "m.json", stdin=penguins.read_text())
    done = cli("predict", tmp_path / "m.json", penguins)
    table, frame = pd.read_csv(io.StringIO(done.stdout)), pd.read_csv(penguins)
    assert table[frame.columns].equals(frame)
    assert_close(table["prediction"], smf.ols(FORMULA, frame).fit().predict(frame))
    assert "11 of 344 rows" in done.stderr


def test_a_failed_prediction_leaves_the_old_output(cli, tmp_path):
    sw.fit("y ~ log(x)", {"x": [1, 2, 3], "y": [1, 3, 4]}).save(tmp_path / "m.json")
    (tmp_path / "out.csv").write_text("old")
    done = cli("predict", tmp_path / "m.json", "-", "-o", tmp_path / "out.csv", stdin="x\n1\n0\n")
    assert (done.returncode, (tmp_path / "out.csv").read_text()) == (2, "old")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.json", "out.csv"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["body_mass_g ~ fliper_length_mm"], "flipper_length_mm"),
        (["body_mass_g ~ sex +"], "^ position 20"),
        ([FORMULA, "--cov", "[bold]\x1b[2J"], "'[bold]\\x1b[2J'"),
        ([FORMULA, "--save", "no/such/folder/m.json"], "Cannot write"),
        ([FORMULA, "--level", "95"], "between 0 and 1"),
        ([FORMULA, "--by", "year", "--cov", "HC3"], "--cov does not go with --by"),
        ([FORMULA, "--alpha", "1"], "--alpha needs --penalty"),
    ],
)
def test_bad_input_exits_2_with_a_message(cli, penguins, arguments, message):
    done = cli("fit", arguments[0], penguins, *arguments[1:])
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_a_closed_pipe_is_quiet(tmp_path):
    sw.fit("y ~ x", {"x": [1, 2, 3], "y": [1, 3, 4]}).save(tmp_path / "m.json")
    (tmp_path / "new.csv").write_text("x\n" + "2\n" * 200_000)
    command = [Path(sys.executable).with_name("slopewise"), "predict", "m.json", "new.csv"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"x,prediction")
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"numpy", "scipy", "polars"}),
        (["fit", FORMULA, "penguins.csv"], {"numba", "matplotlib", "sympy", "pandas", "scipy.stats"}),
    ],
)
def test_small_jobs_import_little(penguins, arguments, unwanted):
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules))\n"
    script += "from slopewise.cli.app import main; main()"
    command = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(command, cwd=penguins.parent, capture_output=True, text=True, check=True)
    assert not unwanted & set(done.stdout.splitlines()[-1].split())


def test_version(cli):
    assert cli("--version").stdout == f"slopewise {sw.__version__}\n"


def test_the_summary_fits_80_columns_and_keeps_text_as_text():
    levels = ["a", "\x1b[31m<b>[red]", "長い名前" * 30] * 4
    model = sw.fit(
        "y ~ x * g", {"y": [1e-9 * n**3 for n in range(12)], "x": [1e12 * n for n in range(12)], "g": levels}
    )
    assert max(map(cell_len, str(model).splitlines())) <= 80
    assert "\x1b" not in str(model)
    assert "&lt;b&gt;[red]" in model._repr_html_()


def test_equation():
    model = sw.fit("y ~ x + g", {"x": [0, 1, 2, 0], "g": list("aaab"), "y": [3, 0.5, -2, 4]})
    assert model.equation() == "y = 3 - 2.5 * x + g[T.b]"
    assert sw.fit("y ~ 0 + x", {"x": [1, 2], "y": [-3, -6]}).equation() == "y = -3 * x"


def test_tests_and_checks_join_the_json(cli, penguins, tmp_path):
    extras = [
        "--anova",
        "--test",
        "sex[T.male] = 500",
        "--diagnose",
        "--plot",
        tmp_path / "fit.png",
        "--json",
    ]
    result = json.loads(cli("fit", FORMULA, "-", *extras, stdin=penguins.read_text()).stdout)
    reference = smf.ols(FORMULA, pd.read_csv(penguins)).fit()
    assert_close(result["tests"][0]["p"], reference.f_test("sex[T.male] = 500").pvalue)
    assert [row["df"] for row in result["anova"]] == [1, 2, 1, 2]
    assert result["diagnosis"]
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("response", "flags", "fit"),
    [
        ("body_mass_g", ["--by", "species", "--by", "sex"], partial(sw.fit_groups, by=["species", "sex"])),
        (
            "body_mass_g",
            ["--window", "50", "--min-rows", "9"],
            partial(sw.fit_rolling, window=50, min_rows=9),
        ),
        ("body_mass_g + year", [], sw.fit_responses),
        (
            "body_mass_g",
            ["--penalty", "ridge", "--alpha", "2"],
            partial(sw.fit_penalized, l1_ratio=0, alpha=2),
        ),
        ("body_mass_g", ["--solver", "sgd", "--seed", "3"], partial(sw.fit, solver="sgd", seed=3)),
    ],
)
def test_each_kind_of_fit_writes_its_table(cli, penguins, tmp_path, response, flags, fit):
    formula = f"{response} ~ flipper_length_mm + bill_depth_mm"
    done = cli("fit", formula, penguins, *flags, "-o", tmp_path / "t.parquet", "--json")
    assert json.loads(done.stdout, parse_constant=pytest.fail)
    assert_close(
        pd.read_parquet(tmp_path / "t.parquet")["estimate"], fit(formula, penguins).tidy()["estimate"]
    )


def test_an_output_never_replaces_an_input(cli, penguins, tmp_path):
    (tmp_path / "data.csv").write_bytes(penguins.read_bytes())
    done = cli("fit", FORMULA, "*.csv", "--save", tmp_path / "data.csv", cwd=tmp_path)
    assert (done.returncode, (tmp_path / "data.csv").read_bytes()) == (2, penguins.read_bytes())


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_an_error_message(penguins):
    command = [Path(sys.executable).with_name("slopewise"), "fit", FORMULA, penguins]
    with open("/dev/full", "w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (2, "error: Cannot write the output: No space left on device.\n")
