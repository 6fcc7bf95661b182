"""Designs and moments as plain JSON values, and back. Every kind of saved model is built from these."""

import base64
from dataclasses import replace
from typing import Any

import numpy as np

from slopewise.design.orthogonal import Recurrence
from slopewise.design.terms import Design, Required, build_design
from slopewise.moments.basis import Basis
from slopewise.moments.dd import DD
from slopewise.moments.moments import Moments
from slopewise.moments.plan import Plan, plan_for
from slopewise.moments.sums import Sums, counts_only
from slopewise.sources.base import Column, Floats, Kind

Record = dict[str, Any]


def pack(array: Floats) -> str:
    """Base64 of little-endian doubles in C order: exact, compact, and able to hold NaN."""
    return base64.b64encode(np.asarray(array, dtype="<f8").tobytes()).decode()


def unpack(text: str, *shape: int) -> Floats:
    return np.frombuffer(base64.b64decode(text), dtype="<f8").astype(np.float64).reshape(shape or -1)


def design_record(design: Design) -> Record:
    return {
        "formula": design.formula.text,
        "dot": design.formula.dot,
        "columns": [column._asdict() for column in design.columns],
        "weights": design.weights,
        "required": [each._asdict() for each in design.required],
        "learned": {call: recurrence._asdict() for call, recurrence in design.learned.items()},
    }


def design_from(record: Record) -> Design:
    columns = tuple(
        Column(each["name"], Kind(each["kind"]), tuple(each["levels"]), each["single"], each["unit"])
        for each in record["columns"]
    )
    required = tuple(Required(**each) for each in record["required"])
    design = build_design(record["formula"], tuple(record["dot"]), columns, record["weights"], required)
    learned = {
        call: Recurrence(each["origin"], tuple(each["centres"]), tuple(each["norms"]))
        for call, each in record["learned"].items()
    }
    return design.with_learned(learned)


def basis_record(basis: Basis) -> Record:
    return {
        "shift": pack(basis.shift),
        "exponent": None if basis.exponent is None else basis.exponent.tolist(),
    }


def basis_from(record: Record, plan: Plan) -> Basis:
    inputs, saved = len(plan.design.inputs), record["exponent"]
    exponent = None if saved is None else np.array(saved, dtype=np.intc).reshape(inputs)
    return Basis(plan, unpack(record["shift"], inputs), exponent)


def dropped_counts(sums: Sums) -> Record:
    return {"dropped": sums.dropped, "missing": sums.missing.tolist(), "zero_weight": sums.weightless}


def counts_from(record: Record, rows: int) -> Sums:
    """Sums that only count the rows."""
    missing = np.array(record["missing"], dtype=np.int64)
    return counts_only(int(rows), int(record["dropped"]), missing, int(record["zero_weight"]))


def moments_record(moments: Moments) -> Record:
    basis, rough = moments.basis, moments.rough
    return {
        "design": design_record(moments.design),
        "levels": moments.layout.levels,
        **basis_record(basis),
        "sums": sums_record(moments.sums),
        "rough": "all" if rough is moments.sums else rough and sums_record(rough),
    }


def moments_from(record: Record) -> Moments:
    plan = plan_for(design_from(record["design"]))
    levels = tuple(map(tuple, record["levels"]))
    plan.design.check_width([len(each) for each in levels])
    sums = sums_from(record["sums"], plan, levels)
    rough = sums if record["rough"] == "all" else record["rough"] and sums_from(record["rough"], plan, levels)
    return Moments.of(basis_from(record, plan), sums, rough, levels)


def sums_record(sums: Sums) -> Record:
    return {
        "rows": sums.rows,
        **dropped_counts(sums),
        "log_weights": sums.log_weights,
        "low": pack(sums.low),
        "high": pack(sums.high),
        "gram": [pack(sums.gram.hi), pack(sums.gram.lo)],
        "tables": [[pack(table.hi), pack(table.lo)] for table in sums.tables],
    }


def sums_from(record: Record, plan: Plan, levels: tuple[tuple[str, ...], ...]) -> Sums:
    def both(halves: list[str], *shape: int) -> DD:
        return DD(*(unpack(half, *shape) for half in halves))

    inputs = len(plan.design.inputs)
    return replace(
        counts_from(record, record["rows"]),
        gram=both(record["gram"], len(plan.dense), len(plan.dense)),
        tables=tuple(
            both(halves, *(len(levels[factor]) for factor in table.factors), len(table.pairs))
            for table, halves in zip(plan.tables, record["tables"], strict=True)
        ),
        levels=levels,
        low=unpack(record["low"], inputs),
        high=unpack(record["high"], inputs),
        log_weights=float(record["log_weights"]),
    )
