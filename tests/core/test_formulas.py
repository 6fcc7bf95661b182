import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import assert_close, mixed_table

import slopewise as sw
from slopewise.syntax.parser import parse_term
from slopewise.syntax.spelling import spell

DATA = mixed_table()
FRAME = pd.DataFrame(DATA)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ 1",
        "y ~ a + g",
        "y ~ 0 + g + a",
        "y ~ a * g * h",
        "y ~ (a + b + g)^2 - a:b",
        "y ~ g / a",
        "y ~ g / h",
        "y ~ a:b:g",
        "y ~ g:h - 1",
        "y ~ C(k) * b + flag",
        "log(y) ~ sqrt(a) + exp(b) + log10(c) + I(a/b - c**2) + I(a**2)",
        "y ~ center(a) * scale(b)",
        "y ~ poly(a, 3) * h + poly(b, 2, raw=True)",
    ],
)
def test_columns_match_formulaic(backend, formula):
    y, x = formulaic.model_matrix(formula, FRAME.astype({"flag": "category"}), context={"sqrt": np.sqrt})
    reference = np.linalg.lstsq(x.to_numpy(float), y.to_numpy()[:, 0])[0]
    model = sw.fit(formula, DATA)
    assert_close(np.sort(model.coef), np.sort(reference), 1e-8)
    assert_close(model.predict(DATA), x.to_numpy(float) @ reference, 1e-9)


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ("a:b + c + b", "Intercept c b a:b"),
        ("(a + b + c)^3", "Intercept a b c a:b a:c b:c a:b:c"),
        ("(a + b) / c", "Intercept a b a:b:c"),
        ("-1 + a + h + flag", "a h[u] h[v] flag[T.True]"),
        ("a - 0", "Intercept a"),
        ("h:flag", "Intercept h[u]:flag[False] h[v]:flag[False] h[u]:flag[True] h[v]:flag[True]"),
        ("h + h:a", "Intercept h[T.v] h[u]:a h[v]:a"),
        ("a + h:a", "Intercept a a:h[T.v]"),
        ("C(k)", "Intercept C(k)[T.9] C(k)[T.10] C(k)[T.11]"),
        (". - g - k - (w + c)", "Intercept a b h[T.v] flag[T.True]"),
        ("I(a ** 2) + `b`", "Intercept I(a^2) b"),
    ],
)
def test_names_are_in_the_order_of_r(terms, names):
    assert sw.fit(f"y ~ {terms}", DATA).names == tuple(names.split())


def test_reference_levels():
    means = FRAME.groupby("g")["y"].mean()
    assert_close(sw.fit('y ~ C(g, ref="r")', DATA).coef, [means["r"], *(means.drop("r") - means["r"])])
    ordered = FRAME.assign(g=pd.Categorical(DATA["g"], ["unused", "s", "q", "p", "r"]))
    assert sw.fit("y ~ g", ordered).names == ("Intercept", "g[T.q]", "g[T.p]", "g[T.r]")
    assert_close(sw.fit("y ~ C(k, ref=10)", DATA).coef[0], DATA["y"][DATA["k"] == 10].mean())


def test_offsets_leave_the_response_and_return_in_predictions():
    model = sw.fit("y ~ a + offset(log(b)) + offset(c)", DATA)
    offset = np.log(DATA["b"]) + DATA["c"]
    reference = sw.fit_xy(DATA["a"], DATA["y"] - offset)
    assert_close([*model.coef, model.r2], [*reference.coef, reference.r2])
    assert_close(model.predict(FRAME.drop(columns="y")), reference.predict(DATA["a"]) + offset)


def test_dot_leaves_out_the_response_weights_and_clusters():
    data = {name: DATA[name] for name in ("a", "y", "w", "k")}
    assert sw.fit("log(y) ~ .", data, weights="w", cluster="k").names == ("Intercept", "a")


def test_arithmetic_is_in_floats_and_any_name_works():
    big = DATA["k"] * 10**9
    model = sw.fit(
        "y ~ I(lambda^2 / 3) + `a``b` + I", DATA | {"lambda": big, "a`b": DATA["a"], "I": DATA["b"]}
    )
    assert model.names[2:] == ("a`b", "I")
    assert_close(model.coef, sw.fit_xy(np.c_[(big * 1.0) ** 2 / 3, DATA["a"], DATA["b"]], DATA["y"]).coef)


def test_polynomials_learned_in_blocks_are_orthonormal():
    rng = np.random.default_rng(0)
    x, y = 1e9 + rng.exponential(100, 20_000), rng.standard_normal(20_000)
    chunks = ({"x": x[part], "y": y[part]} for part in np.array_split(np.argsort(x), 4))
    model = sw.fit("y ~ poly(x, 9)", chunks)
    assert_close(model.se[1:], np.full(9, model.sigma), 1e-9)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ a^2", r"I\(a\^2\)"),
        ("y ~ (a + b", r"Expected '\)'[\s\S]*\^ position 11"),
        ("y ~ a b", "backticks"),
        ("y ~ `a", "never closed"),
        ("y a", "Expected '~'"),
        ("y ~ 2020", "backticks"),
        ("y ~ logg(a)", "Did you mean 'log'"),
        ("y ~ I(__import__('os'))", "no function"),
        ("y ~ log(g)", "'g' holds text"),
        ("g ~ a", "'g' holds text"),
        ("y ~ y + a", "response cannot"),
        ("y + a ~ b", "fit_responses"),
        ("y ~ 0", "nothing to fit"),
        ("y ~ offset(a):b", "offset"),
        ("y ~ poly(a, 21)", "1 to 20"),
        ("y ~ poly(k, 4)", "5 distinct values"),
        ("y ~ C(g, ref='z')", "no level 'z'"),
        ("y ~ . - flagg", "Did you mean 'flag'"),
        ("y ~ " + "(" * 500 + "a" + ")" * 500, "nested more than"),
        ("y ~ (" + " + ".join(f"I(a + {n})" for n in range(60)) + ")^60", "over 5,000 terms"),
    ],
    ids=lambda text: text[:30],
)
def test_refusals(formula, message):
    with pytest.raises(sw.SlopewiseError, match=message):
        sw.fit(formula, DATA)


PIECES = [
    *"ab g.()+-*/:^01,=`'~",
    "2",
    "I(",
    "C(",
    "log(",
    "poly(",
    "scale(",
    "offset(",
    "ref=",
    "raw=T",
    "1e400",
]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=9).map("".join))
def test_any_text_is_fitted_or_refused(text):
    try:
        model = sw.fit("y ~ " + text, DATA)
    except sw.SlopewiseError as refusal:
        assert str(refusal).replace("\n", "").isprintable() or not text.isascii()
    else:
        assert model.nobs == 240


expressions = st.recursive(
    st.sampled_from(["a", "`b c`", "2.5", "1e-30"]),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from("+-*/^"), inner).map("".join),
        st.tuples(st.sampled_from(["(", "-(", "log("]), inner, st.just(")")).map("".join),
    ),
    max_leaves=8,
)


@given(expressions)
def test_spelling_parses_back_to_the_same_tree(text):
    assert parse_term(spell(parse_term(text))) == parse_term(text)
