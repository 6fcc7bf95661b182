"""A penalised model as the content of a saved file. It keeps no cross-products, so wide ones stay small."""

from slopewise.api.model_file import available_flavour
from slopewise.api.records import (
    Record,
    basis_from,
    basis_record,
    counts_from,
    design_from,
    design_record,
    dropped_counts,
    pack,
    unpack,
)
from slopewise.moments.columns import columns_for
from slopewise.moments.moments import Moments
from slopewise.moments.plan import plan_for
from slopewise.relevance.penalties import PenalizedFit
from slopewise.relevance.validation import Validation


def penalized_record(fit: PenalizedFit, flavour: str, notes: tuple[str, ...]) -> Record:
    moments, validation = fit.moments, fit.validation
    basis, sums = moments.basis, moments.sums
    estimates = zip(moments.layout.names, fit.coefs[fit.chosen].tolist(), strict=True)
    return {
        "formula": moments.design.formula.text,
        "alpha": fit.alpha,
        "l1_ratio": fit.l1_ratio,
        "estimates": [{"term": name, "estimate": value} for name, value in estimates],
        "notes": notes,
        "tables": flavour,
        "design": design_record(moments.design),
        "levels": moments.layout.levels,
        **basis_record(basis),
        "shifted": pack(fit.shifted),
        "scales": pack(fit.scales),
        "rows": {"used": sums.rows, **dropped_counts(sums)},
        "path": {
            "chosen": fit.chosen,
            "alpha": pack(fit.alphas),
            "coef": pack(fit.coefs),
            "r2": pack(fit.r2),
        },
        "validation": validation
        and {
            "folds": validation.folds,
            "rule": fit.rule,
            "mse": pack(validation.mse),
            "se": pack(validation.se),
        },
    }


def penalized_from(record: Record) -> tuple[PenalizedFit, str, tuple[str, ...]]:
    moments, path, saved = _moments_from(record), record["path"], record["validation"]
    alphas, count = unpack(path["alpha"]), moments.columns.count
    steps = len(alphas)
    fit = PenalizedFit(
        moments=moments,
        l1_ratio=float(record["l1_ratio"]),
        alphas=alphas,
        coefs=unpack(path["coef"], steps, count),
        scales=unpack(record["scales"], count),
        r2=unpack(path["r2"], steps),
        validation=saved
        and Validation(unpack(saved["mse"], steps), unpack(saved["se"], steps), saved["folds"]),
        rule=saved["rule"] if saved else "min",
        chosen=range(steps)[path["chosen"]],
        shifted=unpack(record["shifted"], count),
    )
    return fit, available_flavour(record["tables"]), tuple(record["notes"])


def _moments_from(record: Record) -> Moments:
    plan, rows = plan_for(design_from(record["design"])), record["rows"]
    columns = columns_for(plan, tuple(map(tuple, record["levels"])))
    return Moments(basis_from(record, plan), columns, counts_from(rows, rows["used"]), None)
