import pytest

from slopewise.moments import accumulate


@pytest.fixture(params=["numpy", "numba"])
def backend(request, monkeypatch):
    """Runs a test through each way of summing rows, whatever the size of its data."""
    monkeypatch.setattr(accumulate, "COMPILED_CELLS", 0 if request.param == "numba" else 2**62)
