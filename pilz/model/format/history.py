"""Every model that a job has had, kept by id in a folder beside the current one."""

import hashlib
from contextlib import suppress
from pathlib import Path

from pilz.atomic import write_bytes
from pilz.errors import JobError, did_you_mean
from pilz.model.format.file import load_model, refuse_foreign, save_model
from pilz.model.model import StoredModel


class History:
    """A job's current model file, and the folder of all its models."""

    def __init__(self, current: Path) -> None:
        self.current = current
        self.folder = current.with_suffix(".history")

    def publish(self, model: StoredModel) -> None:
        """Make this the current model, keeping it and the one before."""
        refuse_foreign(self.current)
        if self.current.is_file():
            content = self.current.read_bytes()
            try:
                earlier = self.folder / f"{load_model(self.current).id}.json"
            except JobError:  # its owner may yet want to repair it
                earlier = self.folder / f"{hashlib.sha256(content).hexdigest()[:12]}.damaged"
            if content and not earlier.exists():
                write_bytes(earlier, content)
        self.keep(model)
        save_model(model, self.current)

    def keep(self, model: StoredModel) -> None:
        """Put a copy of the model into the folder, unless a sound one is there."""
        kept = self.folder / f"{model.id}.json"
        if not _holds(kept, model):
            kept.unlink(missing_ok=True)
            save_model(model, kept)

    def load(self, model_id: str | None = None) -> StoredModel:
        """The model with this id, or else the current one."""
        if model_id is None:
            return load_model(self.current)
        kept = {file.stem: file for file in self.files()}
        with suppress(JobError):  # it serves even if its copy is damaged
            if (model := load_model(self.current)).id == model_id:
                return model
        model = load_model(kept.get(model_id, self.current))
        if model.id != model_id:
            hint = did_you_mean(model_id, kept, "models kept")
            raise JobError(f"There is no model {model_id} in {self.folder}. {hint}")
        return model

    def files(self) -> list[Path]:
        """Oldest first."""
        return sorted(self.folder.glob("*.json"), key=lambda file: file.stat().st_mtime_ns)


def _holds(file: Path, model: StoredModel) -> bool:
    """False for a damaged copy, and for one that read its columns in other formats."""
    try:
        return load_model(file).columns == model.columns
    except JobError:
        return False
