"""`pilz report`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from pilz.atomic import write_text
from pilz.errors import JobError
from pilz.reporting.page import report_html
from pilz.workflows.evaluate import evaluated
from pilz.workflows.explain import explained
from pilz.workflows.questions.labelling import with_model_labels
from pilz.workflows.session.guard import guard_written
from pilz.workflows.session.options import JobOrData, Options
from pilz.workflows.session.run import started


@dataclass(frozen=True)
class Report:
    """What `report` returns."""

    model_id: str
    path: Path


def report(
    job: JobOrData,
    out: str | Path | None = None,
    *,
    on: str | Path | None = None,
    where: str | None = None,
    by: str | None = None,
    **options: Unpack[Options],
) -> Report:
    """Write one HTML file that works offline; beside the job file, unless `out` is given."""
    with started(job, options, on=on, where=where) as run:
        path = Path(out) if out else run.job.file and run.job.file.with_suffix(".report.html")
        if not path:
            raise JobError("Pass out=, the path of the report.")
        guard_written(run.job, {"--out": path})
        model = run.model()
        run = with_model_labels(run, model)
        evaluation, explanation = evaluated(run, model, by, to_share=True), explained(run, model)
        write_text(path, report_html(model, evaluation, explanation))
        return Report(model.id, path)
