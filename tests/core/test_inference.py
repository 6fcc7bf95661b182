import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import statsmodels.formula.api as smf
from oracle import assert_close, mixed_table
from statsmodels.stats.anova import anova_lm

import slopewise as sw

FRAME = pd.DataFrame(mixed_table())
GAPPY = FRAME.assign(
    a=FRAME["a"].mask(FRAME.index % 11 == 0),
    w=FRAME["w"].mask(FRAME.index % 13 == 0, 0.0),
    site=pd.Series(FRAME.index % 23).mask(FRAME.index % 19 == 0),
)
FORMULA = "y ~ a * g + b + h"


def rss(formula, frame=FRAME):
    return smf.ols(formula, frame).fit().ssr


@pytest.mark.parametrize("formula", [FORMULA, "y ~ 0 + a + b"])
@pytest.mark.parametrize("cov", ["classical", "HC0", "HC1", "HC2", "HC3", "cluster"])
def test_against_statsmodels_with_weights_and_gaps(backend, formula, cov):
    used = GAPPY.query("w > 0").dropna(subset=["a", "site"] if cov == "cluster" else "a")
    ours, theirs = {"cov": cov}, {"cov_type": "nonrobust" if cov == "classical" else cov}
    if cov == "cluster":
        ours, theirs = {"cluster": "site"}, theirs | {"cov_kwds": {"groups": used["site"].astype(int)}}
    model = sw.fit(formula, GAPPY, weights="w", **ours)
    reference = smf.wls(formula, used, weights=used["w"]).fit(use_t=True, **theirs)
    tidy, glance = model.tidy(level=0.9).set_index("term").loc[reference.params.index], model.glance().iloc[0]
    expected = [
        reference.params,
        reference.bse,
        reference.tvalues,
        reference.pvalues,
        *reference.conf_int(0.1).T.values,
    ]
    assert_close(tidy.T, expected, 1e-8)
    assert_close(
        glance[["nobs", "r2", "adj_r2", "f", "p", "aic"]],
        # statsmodels does not count sigma as a parameter.
        [
            len(used),
            reference.rsquared,
            reference.rsquared_adj,
            reference.fvalue,
            reference.f_pvalue,
            reference.aic + 2,
        ],
        1e-8,
    )
    # statsmodels' own bands ignore the clusters' degrees of freedom.
    bands = reference.get_prediction(FRAME, weights=FRAME["w"])
    t = scipy.stats.t.ppf(0.975, used["site"].nunique() - 1 if cov == "cluster" else reference.df_resid)
    assert_close(
        model.predict_interval(FRAME, weights="w")["upper"], bands.predicted_mean + t * bands.se_obs, 1e-8
    )
    assert_close(
        model.predict_interval(FRAME, kind="confidence")["lower"],
        bands.predicted_mean - t * bands.se_mean,
        1e-8,
    )


def test_clusters_may_be_text_or_any_numbers():
    reference = sw.fit(FORMULA, FRAME, cluster="k").se
    for site in (FRAME["k"].astype(str) + "x", FRAME["k"] / 7, FRAME["k"] + 2**60, FRAME["k"] * 10**12):
        assert_close(sw.fit(FORMULA, FRAME.assign(site=site), cluster="site").se, reference)


def test_a_row_of_leverage_one_spoils_only_its_own_estimate(backend):
    frame = FRAME.assign(g=["z", *FRAME["g"][1:]])
    model = sw.fit("y ~ a + g", frame, cov="HC3")
    assert_close(model.se, [*sw.fit("y ~ a + g", frame[1:], cov="HC3").se, np.nan])
    assert "leverage 1" in " ".join(model.notes)


@pytest.mark.parametrize("cov", ["classical", "HC3"])
@pytest.mark.parametrize("formula", [FORMULA, "y ~ g * h * b", "y ~ a + I(a**2) + g"])
def test_anova_against_statsmodels(formula, cov):
    reference = anova_lm(smf.ols(formula, FRAME).fit(), typ=2, robust=None if cov == "classical" else "hc3")
    table = sw.fit(formula, FRAME, cov=cov).anova().set_index("term")
    reference = reference.rename({"I(a ** 2)": "I(a^2)"}).loc[table.index]
    assert_close(table[["df", "f", "p"]], reference[["df", "F", "PR(>F)"]], 1e-7)


def test_anova_gives_each_submodel_its_own_rank():
    frame = FRAME.assign(total=FRAME["a"] + FRAME["b"], pair=FRAME["g"].isin(["p", "q"]))
    for formula in ("y ~ a + b + total + pair + g + c", "y ~ c + g + pair + total + b + a"):
        table = sw.fit(formula, frame).anova().set_index("term")
        assert table["df"].to_dict() == {"a": 0, "b": 0, "total": 0, "pair": 0, "g": 2, "c": 1}
        assert_close(
            table["sum_sq"]["g"], rss("y ~ a + b + c + pair", frame) - rss("y ~ a + b + c + g", frame)
        )


def test_anova_of_raw_powers_of_years():
    frame = FRAME.assign(year=FRAME["a"] + 2010)
    raw, orthogonal = (sw.fit(f"y ~ poly(year, 5, raw={raw}) * h", frame).anova() for raw in "TF")
    assert_close(raw["f"], orthogonal["f"], 1e-8)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("a = b, h[T.v] = 0", "a = b, h[T.v] = 0"),
        ("2a - `b`/4 = 1 + a:g[T.r]", "2 * a - b / 4 - a:g[T.r] = 1"),
        ("g[T.q] = g[T.r] = g[T.s], g[T.q] = g[T.s]", "g[T.q] = g[T.r], g[T.r] = g[T.s]"),
        ("Intercept", "Intercept = 0"),
    ],
)
def test_linear_hypotheses(ours, theirs):
    result = sw.fit(FORMULA, FRAME, cov="HC2").test(ours)
    reference = smf.ols(FORMULA, FRAME).fit(cov_type="HC2").f_test(theirs)
    assert_close(
        [result.f, result.df, result.p], [reference.fvalue, reference.df_num, reference.pvalue], 1e-8
    )


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("bb = 0", "no coefficient 'bb'"),
        ("a * b = 1", "not linear"),
        ("a = 1, a = 2", "contradict"),
        ("1 = 1", "restricts no"),
        ("a = ", "Cannot read"),
        ("a = 0", "aliased total"),
    ],
)
def test_bad_hypotheses(hypothesis, message):
    formula = "y ~ a + b + total" if "aliased" in message else "y ~ a + b"
    with pytest.raises(sw.SlopewiseError, match=message):
        sw.fit(formula, FRAME.assign(total=FRAME["a"] + FRAME["b"])).test(hypothesis)


@pytest.mark.parametrize(
    ("small", "large", "spelt_out"),
    [
        ("y ~ a", FORMULA, FORMULA),
        ("y ~ 0 + a", "y ~ a + b", "y ~ a + b"),
        ("y ~ a", "y ~ poly(a, 3)", "y ~ a + I(a**2) + I(a**3)"),
        ("y ~ k", "y ~ C(k)", "y ~ C(k)"),
    ],
)
def test_compare(small, large, spelt_out):
    result = sw.compare(sw.fit(small, FRAME), sw.fit(large, FRAME))
    expected = smf.ols(spelt_out, FRAME).fit().compare_f_test(smf.ols(small, FRAME).fit())
    assert_close([result.f, result.p, result.df], expected, 1e-8)


@pytest.mark.parametrize(
    ("formula", "frame", "message"),
    [
        ("y ~ b", FRAME[:199], "different rows"),
        ("y ~ b", FRAME[1:201], "different rows"),
        ("log(y) ~ b", FRAME[:200], "different responses"),
        ("y ~ log(b)", FRAME[:200], "not nested"),
    ],
)
def test_compare_refuses(formula, frame, message):
    with pytest.raises(sw.SlopewiseError, match=message):
        sw.compare(sw.fit(formula, frame), sw.fit("y ~ a + b", FRAME[:200]))


def test_robust_errors_keep_their_digits_on_nearly_equal_columns(backend):
    a, b = np.round(FRAME[["a", "b"]].to_numpy().T * 2**10)
    close, apart = (sw.fit_xy(np.c_[a, other], FRAME["y"], cov="HC3") for other in (a + b / 2**18, b))
    assert_close(close.se[2], apart.se[2] * 2**18, 10.0**-close.digits)
    assert close.digits >= 9


@pytest.mark.parametrize("terms", list(itertools.permutations(["start", "duration", "end"])))
def test_a_small_part_of_an_exact_sum_is_still_tied(terms):
    start, duration = np.round(1.7e12 + 1e10 * FRAME["a"]), np.round(100 * FRAME["b"])
    frame = FRAME.assign(start=start, duration=duration, end=start + duration)
    model = sw.fit(f"y ~ {' + '.join(terms)} + c", frame)
    assert model.anova()["df"].tolist() == [0, 0, 0, 1]
    assert all(term in model.notes[0].partition(": ")[2] for term in terms)
    with pytest.warns(sw.SlopewiseWarning, match="cannot identify"):
        assert np.isnan(model.predict(frame.assign(end=frame["end"] + 50))).all()


def test_ids_in_a_file_keep_their_last_zeros(tmp_path):
    FRAME.assign(site=[f"3.{k - 1}" if k > 8 else "3.1" for k in FRAME["k"]]).to_csv(tmp_path / "d.csv")
    assert_close(
        sw.fit(FORMULA, tmp_path / "d.csv", cluster="site").se, sw.fit(FORMULA, FRAME, cluster="k").se
    )
    groups = sw.fit_groups("y ~ a", tmp_path / "d.csv", by="site")
    assert_close(groups.predict(tmp_path / "d.csv"), sw.fit("y ~ a * C(k)", FRAME).predict(FRAME))
