"""The JSON Schema of the job file, with which editors check and complete it."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from pilz.settings.job import Job


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        """Without a whole section as a default, which an editor would paste in."""
        result = super().default_schema(schema)
        return {k: v for k, v in result.items() if k != "default" or not isinstance(v, dict)}


def job_schema() -> dict[str, Any]:
    """The schema, which `job.schema.json` repeats."""
    schema = Job.model_json_schema(schema_generator=_Untitled)
    return {"$schema": _Untitled.schema_dialect, **schema, "title": "Pilz job"}
