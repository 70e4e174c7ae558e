"""What every command starts from: its job, its connections and its model."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

from pilz.atomic import writing
from pilz.codegen.pipeline import Select
from pilz.cores import claim_thread_pool
from pilz.darkwing.adapters import connect
from pilz.darkwing.engine import Engine, OutputUse, Traffic
from pilz.errors import JobError
from pilz.model.format.history import History
from pilz.model.model import StoredModel
from pilz.settings.base import FRAME_URL
from pilz.settings.job import Job
from pilz.settings.source import Source
from pilz.workflows.questions.plain_job import as_plain_job, refuse_another_question
from pilz.workflows.session.guard import LOG_HEADER, guard_written
from pilz.workflows.session.options import (
    JobOrData,
    Options,
    given_model,
    job_and_data,
    labelled_rows,
)


@dataclass
class Run:
    """One command in progress."""

    job: Job
    data: Any = None
    given_model: StoredModel | None = None
    progress: Callable[[str], object] = len
    traffic: Traffic = field(default_factory=Traffic)

    def connect(self, source: Source, use: OutputUse | None = None) -> Engine:
        """Open a source's engine. It only reads, unless `use` says otherwise."""
        return connect(source, self.traffic, use, self.data)

    @contextmanager
    def connect_to_frame(self, frame: object) -> Iterator[tuple[Engine, Select]]:
        """A local engine, and a SELECT of this frame."""
        source = Source(url=FRAME_URL)
        with connect(source, self.traffic, None, frame) as engine:
            yield engine, engine.relation(source, "source").select

    @property
    def history(self) -> History:
        """The job's models."""
        if self.job.model is None:
            raise JobError("There is no model. Pass model=, with a path or a trained model.")
        return History(self.job.model)

    def model(self) -> StoredModel:
        """The model that was passed, or else the one that the job pins or holds."""
        model = self.given_model or self.history.load(self.job.model_id)
        refuse_another_question(self.job, model)
        return model

    def is_training_source(self, source: Source) -> bool:
        """Whether these are the very rows that the job trains on. A frame could be any rows."""
        return source == self.job.source and source.storage != "frame"


@contextmanager
def started(
    job: JobOrData,
    options: Options,
    *,
    as_of: date | str | None = None,
    on: str | Path | None = None,
    where: str | None = None,
) -> Iterator[Run]:
    """`as_of` is for the rows to score; `on` and `where` pick labelled rows to measure."""
    if hasattr(job, "stored"):  # a model, which needs no job
        job, options = {}, {**options, "model": job}
    claim_thread_pool()
    picked = labelled_rows(on, where)
    loaded, data = job_and_data(job, options, picked)
    if as_of is not None:
        given, _ = job_and_data(job, options, {f"{loaded.scoring_section}.as_of": as_of})
        loaded = loaded.for_batch((given.score.source or given.source).as_of)
    loaded = as_plain_job(loaded)
    run, log = (
        Run(loaded, data, given_model(options), options.get("progress") or len),
        options.get("log_sql"),
    )
    with ExitStack() as stack:
        guard_written(loaded, {"--log-sql": log})
        if log:
            with writing(Path(log)):
                file = stack.enter_context(Path(log).open("w", encoding="utf-8", buffering=1))
                file.write(LOG_HEADER)
            run.traffic.log = file.write
        yield run
