"""A linear model as the content of a saved file."""

import math
from dataclasses import replace
from importlib.util import find_spec

import numpy as np

from slopewise.api.descent_file import descent_from, descent_record
from slopewise.api.load import save
from slopewise.api.model import Model
from slopewise.api.output import PathLike
from slopewise.api.records import Record, moments_from, moments_record, pack, unpack
from slopewise.api.run import Run
from slopewise.inference.fit import Fit, Sandwich
from slopewise.moments.solution import solve


def save_model(model: Model, path: PathLike) -> None:
    save(path, "model", model_record(model))


def model_record(model: Model) -> Record:
    fit = model._fit
    estimates = [None if math.isnan(value) else value for value in fit.solution.coef.tolist()]
    return {
        "formula": model.formula,
        "estimates": [
            {"term": name, "estimate": value} for name, value in zip(model.names, estimates, strict=True)
        ],
        "notes": model._notes,
        "tables": model._flavour,
        "by_position": model._by_position,
        "headers": model._headers,
        "moments": moments_record(fit.moments),
        "shifted": pack(fit.solution.shifted),
        "residual_norm": fit.solution.residual_norm,
        "sandwich": fit.sandwich and _sandwich_record(fit.sandwich),
        "descent": model.descent and descent_record(model.descent._descent),
        "error": min(1.0, fit.solution.error),
    }


def restore(record: Record) -> Model:
    """The estimates are as saved. What is as large as the moments is worked out from them again."""
    moments = moments_from(record["moments"])
    solution = solve(moments)
    coef = np.array([each["estimate"] for each in record["estimates"]], dtype=np.float64)
    if [each["term"] for each in record["estimates"]] != list(moments.layout.names):
        raise ValueError("the estimates are not the design's")
    shifted = unpack(record["shifted"], len(coef))
    solution = replace(solution, coef=coef, shifted=shifted, residual_norm=float(record["residual_norm"]))
    run = record["descent"] and Run(descent_from(record["descent"]))
    if run:
        solution = replace(solution, error=float(record["error"]))
    sandwich = record["sandwich"] and _sandwich_from(record["sandwich"], solution.rank)
    return Model(
        Fit(moments, solution, sandwich),
        available_flavour(record["tables"]),
        tuple(record["notes"]),
        record["by_position"],
        run,
        tuple(record["headers"]),
    )


def available_flavour(flavour: str) -> str:
    """A model saved where pandas went in may be opened where there is none."""
    return flavour if flavour == "pandas" and find_spec("pandas") else "polars"


def _sandwich_record(sandwich: Sandwich) -> Record:
    blind = None if sandwich.blind is None else pack(sandwich.blind)
    return vars(sandwich) | {"meat": pack(sandwich.meat), "blind": blind}


def _sandwich_from(record: Record, rank: int) -> Sandwich:
    blind = record["blind"] and unpack(record["blind"], rank, rank)
    matrices: Record = {"meat": unpack(record["meat"], rank, rank), "blind": blind}
    return Sandwich(**record | matrices)
