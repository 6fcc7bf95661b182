"""Checks that two ways of reading the same rows agree."""

import numpy as np
import pytest

import slopewise as sw


def assert_same_model(spread, local):
    assert spread.names == local.names
    np.testing.assert_allclose([spread.coef, spread.se], [local.coef, local.se], rtol=1e-10)
    assert (spread.nobs, spread.notes) == (local.nobs, local.notes)


def refusal(function, *arguments, **options):
    with pytest.raises(sw.SlopewiseError) as caught:
        function(*arguments, **options)
    return str(caught.value)
