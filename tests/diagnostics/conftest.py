import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def table():
    """300 rows that keep every assumption of y ~ x + z + g."""
    rng = np.random.default_rng(1)
    rows = pd.DataFrame(
        {"x": rng.uniform(1, 9, 300), "z": rng.normal(size=300), "g": rng.choice(list("abc"), 300)}
    )
    rows["w"] = rng.uniform(0.5, 2, 300)
    rows["y"] = 20 + 2 * rows.x - rows.z + (rows.g == "b") + rng.normal(size=300)
    return rows


@pytest.fixture
def in_chunks():
    """The same rows as a stream of tables, whose summaries must merge."""
    return lambda rows, size: (rows.iloc[start : start + size] for start in range(0, len(rows), size))
