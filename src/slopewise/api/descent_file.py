"""A descent as plain JSON values, and back."""

import math

import numpy as np

from slopewise.api.records import Record, pack, unpack
from slopewise.descent.record import Descent, History, Regime, Status


def descent_record(descent: Descent) -> Record:
    arrays = {name: pack(getattr(descent, name)) for name in ("gradient", "iterates", "iterate_steps")}
    curvature = descent.curvature if math.isfinite(descent.curvature) else None
    return vars(descent) | arrays | {"history": pack(np.array(descent.history)), "curvature": curvature}


def descent_from(record: Record) -> Descent:
    gradient = unpack(record["gradient"])
    steps, *figures = unpack(record["history"], len(History._fields), -1)
    restored: Record = {
        "status": Status(record["status"]),
        "regime": Regime(record["regime"]),
        "gradient": gradient,
        "history": History(steps.astype(np.int64), *figures),
        "iterates": unpack(record["iterates"], -1, len(gradient)),
        "iterate_steps": unpack(record["iterate_steps"]).astype(np.int64),
        "curvature": record["curvature"] or math.nan,
    }
    return Descent(**record | restored)
