"""One HTML file that says what a fit found, and whether to believe it."""

import html
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from slopewise import __version__
from slopewise.api.diagnosis import Diagnosis, diagnosis_of
from slopewise.api.explain import Explanation, explain_fit
from slopewise.api.fit import fit
from slopewise.api.model import Model
from slopewise.api.output import PathLike, replacing
from slopewise.design.binding import needed_names
from slopewise.errors import SlopewiseError, listed, quoted
from slopewise.inference.distributions import check_level
from slopewise.inference.row_sample import sample_size
from slopewise.inference.survey import Survey, survey
from slopewise.present.diagnosis_text import leave_one_out_sentence, unusual_grid
from slopewise.present.document import Bullets, Displayed, Document, Heading, Paragraph
from slopewise.present.report_findings import key_figures, opening
from slopewise.present.report_page import Contents, page
from slopewise.sources.hints import Files
from slopewise.sources.opening import open_source


@dataclass(frozen=True, eq=False, repr=False)
class Report(Displayed):
    """It prints as its findings, and shows as the whole page in a notebook."""

    html: str
    model: Model
    diagnosis: Diagnosis
    explanation: Explanation | None  # None where `explain` has nothing to say, as with no predictors.
    _contents: Contents

    @property
    def findings(self) -> tuple[str, ...]:
        """The sentences with which the page opens."""
        fitted, predictors, trust, cautions = self._contents.findings
        return (*fitted, *predictors, trust, *cautions)

    def save(self, path: PathLike) -> None:
        _check_destination(path)
        with replacing(path) as file:
            file.write(self.html.encode())

    def to_dict(self) -> dict[str, Any]:
        return {
            "findings": list(self.findings),
            "fit": self.model.to_dict(),
            "explanation": self.explanation and self.explanation.to_dict(),
            "diagnosis": self.diagnosis.to_dict(),
        }

    def _document(self) -> Document:
        fitted, predictors, trust, cautions = self._contents.findings
        parts: Document = [*map(Paragraph, fitted), Bullets(predictors), Paragraph(trust), Bullets(cautions)]
        return [Heading(self._contents.title), *parts]

    def _repr_html_(self) -> str:
        """In a frame, so that the page's styles stay out of the notebook."""
        style = "width:100%;height:80vh;min-height:30rem;border:1px solid #dfe2e6"
        return f'<iframe title="Report" sandbox style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'


def report(
    formula: str,
    data: Any,
    path: PathLike | None = None,
    *,
    weights: str | None = None,
    cov: str = "classical",
    cluster: str | None = None,
    level: float = 0.95,
    title: str | None = None,
) -> Report:
    """Fits a formula, and reports its findings, coefficients, verdicts, checks and plots on one HTML page.

    The page is written to `path`, if there is one. The other arguments are as for `fit`.
    """
    check_level(level)
    if path is not None:
        _check_destination(path)
    with open_source(data, needed_names(formula, weights=weights, cluster=cluster)) as source:
        model = fit(formula, source, weights=weights, cov=cov, cluster=cluster)
        rows = survey(model._fit, source, sample_size(model._fit))
        diagnosis = diagnosis_of(model._fit, source, rows)
        explanation: Explanation | str
        try:
            explanation = explain_fit(model._fit, source, level=level)
        except SlopewiseError as refusal:
            explanation = str(refusal)
    title = f"Linear regression of {model._design.response_label}" if title is None else str(title)
    result = _assembled(model, diagnosis, explanation, rows, title, _origin(data), level)
    if path is not None:
        result.save(path)
    return result


def _assembled(
    model: Model,
    diagnosis: Diagnosis,
    explained: Explanation | str,
    rows: Survey,
    title: str,
    origin: str,
    level: float,
) -> Report:
    fitted, explanation = model._fit, None if isinstance(explained, str) else explained
    if explanation:
        # The opening has the explanation's sentences, and the coefficients' section the notes on reading.
        verdicts = explanation._document()[3:]
    else:
        verdicts = [Paragraph(str(explained))] if fitted.design.terms else []
    findings = opening(fitted, explanation._findings if explanation else None, diagnosis.checks, level)
    unusual = diagnosis.unusual_rows[:10]
    diagnostics: Document = [
        Paragraph(leave_one_out_sentence(fitted, diagnosis.loo_rmse, diagnosis.predicted_r2)),
        *([unusual_grid(unusual)] if unusual else []),
    ]
    figures = key_figures(fitted, diagnosis.predicted_r2)
    contents = Contents(
        __version__, title, origin, findings, figures, model.notes, verdicts, diagnosis.checks, diagnostics
    )
    return Report(page(fitted, rows, contents, level), model, diagnosis, explanation, contents)


def _check_destination(path: PathLike) -> None:
    """Insisting on the extension also keeps a slip of the hand from replacing the data."""
    if not isinstance(path, str | os.PathLike):
        raise SlopewiseError(f"The report's path cannot be {quoted(path)}. Use one such as 'report.html'.")
    target = Path(path).expanduser()
    is_stream = target.is_char_device() or target.is_fifo()
    if target.suffix.lower() not in (".html", ".htm") and not is_stream:
        raise SlopewiseError(
            f"A report is an HTML page, and cannot go to {quoted(path, 200)}. End it in .html."
        )
    if not target.parent.is_dir():
        raise SlopewiseError(f"Cannot write {quoted(path, 200)}: its folder does not exist. Create it first.")


def _origin(data: Any) -> str:
    """The files' names. Their folders are no business of whoever gets the report."""
    files = data.files if isinstance(data, Files) else data
    paths = [
        each
        for each in (files if isinstance(files, list | tuple) else [files])
        if isinstance(each, str | os.PathLike)
    ]
    return listed(("standard input" if each == "-" else Path(each).name for each in paths), most=4)
