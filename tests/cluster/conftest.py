import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="package")
def cluster():
    """Two worker processes. Their client is nobody's default, so other tests never come upon it."""
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as local,
        Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster):
    import dask

    with dask.config.set(scheduler=cluster):
        yield cluster


@pytest.fixture
def one_thread():
    """Dask's own scheduler, in this process, where a test can watch the tasks."""
    import dask

    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def table():
    """Sorted by g, so that partitions differ in their levels, and the reference level comes last."""
    rng, rows = np.random.default_rng(8), 1200
    frame = pd.DataFrame({name: rng.normal(3, 1, rows) for name in ("a", "b", "c")})
    frame["g"] = np.repeat(["z", "m", "k"], rows // 3)
    frame["w"] = rng.uniform(0.5, 2, rows)
    frame["firm"] = rng.integers(0, 40, rows)
    frame["y"] = 1 + frame.a - 2 * frame.b + (frame.g == "m") + rng.normal(size=rows) * frame.w
    frame.loc[[5, 700], "a"] = np.nan
    return frame
