import pytest

from slopewise.inference.many import groups as group_fits
from slopewise.inference.many import rolling
from slopewise.moments.many import groups


@pytest.fixture(params=["numpy", "numba"])
def engine(request, monkeypatch):
    """Runs a test on both ways of summing and solving, whatever the size of its data."""
    for module in (groups, group_fits, rolling):
        monkeypatch.setattr(module, "pays_to_compile", lambda *_: request.param == "numba")
