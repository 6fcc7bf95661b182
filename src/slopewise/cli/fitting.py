"""What `slopewise fit` does: picks the kind of fit that its options ask for, and hands out the results."""

from collections.abc import Callable
from typing import Any, NamedTuple

import slopewise as sw
from slopewise.api.output import replacing
from slopewise.api.pictures import save_figure
from slopewise.cli.printing import print_json
from slopewise.design.binding import needed_names
from slopewise.design.formula import responses_of
from slopewise.errors import SlopewiseError, choose
from slopewise.inference import hypotheses
from slopewise.inference.distributions import check_level
from slopewise.present.document import as_text
from slopewise.present.hypotheses import anova_summary
from slopewise.sources.base import Source
from slopewise.sources.opening import open_source
from slopewise.sources.tables import as_records

Options = dict[str, Any]
_L1_RATIOS = {"ridge": 0.0, "lasso": 1.0, "elastic-net": 0.5}


class _Kind(NamedTuple):
    name: str  # As it reads in a refusal.
    function: Callable[..., Any]
    keywords: str  # The options that go to the function.
    extras: str  # The other options that it allows.


def _penalized(formula: str, source: Source, penalty: str, **options: Any) -> Any:
    penalty = choose("--penalty", penalty, _L1_RATIOS)
    if "l1_ratio" in options and penalty != "elastic-net":
        raise SlopewiseError("--l1-ratio goes with --penalty elastic-net.")
    options.setdefault("l1_ratio", _L1_RATIOS[penalty])
    return sw.fit_penalized(formula, source, **options)


def _kind(formula: str, options: Options) -> _Kind:
    if "penalty" in options:
        return _Kind("--penalty", _penalized, "penalty alpha l1_ratio folds rule seed", "plot save")
    if "window" in options:
        return _Kind("--window", sw.fit_rolling, "window order min_rows", "")
    if "by" in options:
        return _Kind("--by", sw.fit_groups, "by", "save")
    if len(responses_of(formula)) > 1:
        return _Kind("several responses", sw.fit_responses, "", "save")
    return _Kind("", sw.fit, "cov cluster solver rate seed", "anova test diagnose plot save")


def _check(kind: _Kind, options: Options) -> None:
    allowed = f"weights output as_json {kind.keywords} {kind.extras}".split()
    if stray := next((name for name in options if name not in allowed), None):
        needs = "--window" if stray in ("order", "min_rows") else "--penalty"
        problem = f"does not go with {kind.name}. Leave it out" if kind.name else f"needs {needs}"
        raise SlopewiseError(f"--{stray.replace('_', '-')} {problem}.")


def run(formula: str, data: Any, level: float, options: Options) -> None:
    kind = _kind(formula, options)
    check_level(level)
    _check(kind, options)
    keywords = {name: options[name] for name in f"weights {kind.keywords}".split() if name in options}
    others = [options[name] for name in ("cluster", "order") if name in options] + options.get("by", [])
    with open_source(data, (*needed_names(formula, weights=options.get("weights")), *others)) as source:
        model = kind.function(formula, source, **keywords)
        is_plain = isinstance(model, sw.Model)
        if not is_plain and not kind.name:
            _check(_Kind("a model past the column limit", sw.fit, kind.keywords, "save"), options)
        results = {"diagnosis": model.diagnose(source)} if "diagnose" in options else {}
        figure = None
        if "plot" in options:
            figure = model.plot(source, level=level) if is_plain else model.plot()
    tests = [model.test(hypothesis) for hypothesis in options.get("test", ())]
    anova = hypotheses.anova(model._fit) if "anova" in options else None
    at_level = {"level": level} if is_plain or kind.name in ("--by", "--window", "several responses") else {}

    if "output" in options:
        from slopewise.sources.writing import write_tables

        with replacing(options["output"]) as file:
            write_tables([model.tidy(**at_level)], file, options["output"])
    if "save" in options:
        model.save(options["save"])
    if figure is not None:
        save_figure(figure, options["plot"])

    if "as_json" in options:
        content = model.to_dict(**at_level) | {name: result.to_dict() for name, result in results.items()}
        content |= {"anova": as_records(anova)} if anova else {}
        print_json(content | ({"tests": [test.to_dict() for test in tests]} if tests else {}))
        return
    document = model._document(**at_level) + (anova_summary(anova) if anova else [])
    for result in (*tests, *results.values()):
        document += result._document()
    print(as_text(document))
