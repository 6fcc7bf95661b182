"""Which rows matter too much to a fit, and which are merely worth a look."""

import math
from typing import NamedTuple

from slopewise.design.frame import Mask
from slopewise.inference.distributions import critical_t
from slopewise.inference.fit import Fit
from slopewise.inference.influence import cooks_distance
from slopewise.inference.robust import FULL_LEVERAGE
from slopewise.sources.base import Floats

# Strict enough that a sound fit passes all the checks together about 19 times in 20.
SIGNIFICANCE = 0.005
LARGE_COOKS, NOTABLE_COOKS = 1.0, 0.5
_LARGE_LEVERAGE = 0.8
_LARGE_SHARE = 0.05  # Of the residual sum of squares, for one outlier.


class Unusual(NamedTuple):
    influential: Mask
    notable: Mask  # And not influential.


def outlier_limit(fit: Fit) -> float:
    """The standardised residual that chance is unlikely to reach in any row (Bonferroni's bound)."""
    if fit.df_resid < 2:
        return math.inf
    t = float(critical_t(1 - max(SIGNIFICANCE / fit.nobs, 1e-15), fit.df_resid - 1))
    return t * math.sqrt(fit.df_resid / (fit.df_resid - 1 + t * t))


def leverage_limit(fit: Fit) -> float:
    return min(FULL_LEVERAGE, max(_LARGE_LEVERAGE, 3 * fit.solution.rank / fit.nobs))


def unusual(fit: Fit, standard: Floats, leverage: Floats) -> Unusual:
    """An outlier is influential only if it shifts the estimates by a standard error, or inflates sigma."""
    cooks = cooks_distance(fit, standard, leverage)
    outlying = abs(standard) > outlier_limit(fit)
    weighty = (cooks * fit.solution.rank >= 1) | (standard * standard >= _LARGE_SHARE * fit.df_resid)
    large = LARGE_COOKS + 10 / max(1, fit.df_resid)  # Among a dozen sound rows, one often passes 1.
    influential = (cooks >= large) | (leverage >= leverage_limit(fit)) | (outlying & weighty)
    return Unusual(influential, (outlying | (cooks >= NOTABLE_COOKS)) & ~influential)
