import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from oracle import exact, exact_fit

import slopewise as sw


@given(
    seed=st.integers(0, 2**32),
    window=st.integers(5, 20),
    closeness=st.integers(0, 9),
    noise=st.integers(0, 9),
)
def test_the_digits_claimed_are_there(engine, seed, window, closeness, noise):
    rng = np.random.default_rng(seed)
    a = rng.standard_cauchy(30) + 10 ** rng.uniform(0, 3)
    b = a + 10.0**-closeness * rng.standard_normal(30)
    y = 2 + a - 3 * b + 10.0**-noise * rng.standard_normal(30)
    table = {"y": y, "a": a, "b": b, "last": np.arange(30) >= 30 - window}
    coef, se = exact_fit([[1] * window, exact(a[-window:]), exact(b[-window:])], exact(y[-window:]))
    for models in (sw.fit_rolling("y ~ a + b", table, window), sw.fit_groups("y ~ a + b", table, "last")):
        allowed = 10.0 ** -min(10, models.glance()["digits"][-1])
        assert (np.abs(models.coef[-1] - coef) <= allowed * np.maximum(np.abs(coef), se * window**0.5)).all()
        assert (np.abs(models.se[-1] - se) <= allowed * se).all()
