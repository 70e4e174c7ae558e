"""SQL for Trino, written from its documentation and not executed by the tests."""

from pilz.codegen.dialects.base import Limits, WithIsNan


class Trino(WithIsNan):
    """It needs a precision for each timestamp."""

    name = "trino"
    limits = Limits(bytes=1_000_000)
    time_types = ("DATE", "TIMESTAMP(6)", "TIMESTAMP(6) WITH TIME ZONE")
