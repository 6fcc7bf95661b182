"""Models by group and by response as the content of saved files. Estimates are solved again on loading."""

from functools import partial

import numpy as np

from slopewise.api.groups import GroupModels
from slopewise.api.load import save
from slopewise.api.model_file import available_flavour
from slopewise.api.output import PathLike
from slopewise.api.records import (
    Record,
    basis_from,
    basis_record,
    counts_from,
    design_from,
    design_record,
    dropped_counts,
    pack,
    sums_from,
    sums_record,
    unpack,
)
from slopewise.api.responses import ResponseModels
from slopewise.inference.many.groups import GroupFits
from slopewise.inference.many.responses import ResponseFits
from slopewise.moments.many.features import features_for
from slopewise.moments.many.groups import Grouped
from slopewise.moments.many.keys import Key
from slopewise.moments.many.panels import Member, Panel, PanelSums, joint_plan
from slopewise.moments.many.stack import Stack
from slopewise.moments.plan import Plan, plan_for
from slopewise.moments.sums import Sums
from slopewise.sources.base import Kind, Labels
from slopewise.syntax.parser import parse_term
from slopewise.syntax.spelling import spell


def save_groups(models: GroupModels, path: PathLike) -> None:
    grouped, counts = models._fits.grouped, models._counts
    stack, keys = grouped.stack, zip(models.by, models._fits.kinds, grouped.keys, strict=True)
    # The sums of a group too small to fit would give its rows away, and nothing needs them.
    lack = models._estimates.lack
    content = {
        "formula": models.formula,
        "by": [{"name": name, "kind": kind} | _key_record(key) for name, kind, key in keys],
        "notes": models._notes,
        "tables": models._flavour,
        "design": design_record(models._design),
        "levels": stack.features.levels,
        "exponent": basis_record(stack.basis)["exponent"],
        "rows": pack(stack.rows.astype(np.float64)),
        "shifts": pack(np.where(lack, 0.0, stack.shifts)),
        "sums": pack(np.where(lack[:, None, None], 0.0, stack.sums)),
        "log_weights": pack(np.where(lack, 0.0, grouped.log_weights)),
        "lack": pack(lack.astype(np.float64)),
        **dropped_counts(counts),
        "no_group": models._keyless,
    }
    save(path, "groups", content)


def groups_from(record: Record) -> GroupModels:
    plan, rows = plan_for(design_from(record["design"])), unpack(record["rows"]).astype(np.intp)
    features, inputs = features_for(plan, tuple(map(tuple, record["levels"]))), len(plan.design.inputs)
    stack = Stack(
        basis_from(record | {"shift": pack(np.zeros(inputs))}, plan),
        features,
        unpack(record["sums"], len(rows), 2, features.entries),
        unpack(record["shifts"], inputs, len(rows)),
        rows,
    )
    keys = [_key_from(each, len(rows)) for each in record["by"]]
    grouped = Grouped(keys, stack, unpack(record["log_weights"], len(rows)))
    lack = unpack(record["lack"], len(rows)).astype(np.int8)
    by, kinds = [each["name"] for each in record["by"]], [Kind(each["kind"]) for each in record["by"]]
    fits = GroupFits.of(by, kinds, grouped, lack)
    counts = counts_from(record, int(rows.sum()))
    return GroupModels(
        fits, counts, record["no_group"], available_flavour(record["tables"]), tuple(record["notes"])
    )


def _key_record(key: Key) -> Record:
    """Keys are text, which keeps long ids and infinities as they are."""
    if isinstance(key, Labels):
        return {"dtype": None, "keys": [key.levels[code] for code in key.codes.tolist()]}
    return {"dtype": key.dtype.name, "keys": list(map(repr, key.tolist()))}


def _key_from(record: Record, count: int) -> Key:
    if record["dtype"] is not None:
        return np.array(record["keys"], dtype=str).astype(record["dtype"]).reshape(count)
    codes: dict[str, int] = {}
    return Labels(
        np.array([codes.setdefault(key, len(codes)) for key in record["keys"]]).reshape(count), tuple(codes)
    )


def save_responses(models: ResponseModels, path: PathLike) -> None:
    members = models._fits.members
    panels = {member.panel: member.summed for member in members}
    numbers = {panel: number for number, panel in enumerate(panels)}
    content = {
        "formula": models.formula,
        "responses": [
            {"name": name, "panel": numbers[member.panel], "place": member.place}
            for name, member in zip(models.responses, members, strict=True)
        ],
        "notes": models.notes,
        "tables": models._flavour,
        "design": design_record(models._fits.design),
        "panels": [
            {
                "responses": list(map(spell, panel.responses)),
                "exact": panel.exact,
                **basis_record(panel.basis),
                "joint": _with_levels(summed.joint),
                "own": [_with_levels(summed.own[place]) for place in range(len(summed.own))],
            }
            for panel, summed in panels.items()
        ],
    }
    save(path, "responses", content)


def responses_from(record: Record) -> ResponseModels:
    design, panels = design_from(record["design"]), []
    for each in record["panels"]:
        nodes = tuple(map(parse_term, each["responses"]))
        plan = joint_plan(design, nodes)
        basis = basis_from(each, plan)
        own = {place: _levelled(sums, plan_for(design)) for place, sums in enumerate(each["own"])}
        summed = PanelSums(_levelled(each["joint"], plan), own)
        panels.append(partial(Member, Panel(design, nodes, basis, each["exact"]), summed))
    fits = ResponseFits.of([panels[each["panel"]](each["place"]) for each in record["responses"]])
    fits.estimates  # noqa: B018 (any damage shows now)
    names = tuple(each["name"] for each in record["responses"])
    return ResponseModels(
        record["formula"], names, fits, available_flavour(record["tables"]), tuple(record["notes"])
    )


def _with_levels(sums: Sums) -> Record:
    return sums_record(sums) | {"levels": sums.levels}


def _levelled(record: Record, plan: Plan) -> Sums:
    return sums_from(record, plan, tuple(map(tuple, record["levels"])))
