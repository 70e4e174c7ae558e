"""What Pilz chose where the job was silent. Every interface shows this one list."""

from collections.abc import Sequence

from pydantic import JsonValue

from pilz.model.base import Frozen

LEFT_OUT, KEPT, NONE = "left out", "kept", "none"


class Choice(Frozen):
    """One choice, with its evidence and the way for a job to state it."""

    subject: str
    """A column's name, or words such as "the rows' time"."""
    value: str
    """For a column, `LEFT_OUT` or `KEPT`."""
    evidence: str
    key: str | None = None
    """The job's key that would state it. There is none for a fact, such as a constant column."""
    setting: JsonValue = None
    """What that key would hold or, if it holds a list, what it would gain."""

    @classmethod
    def left_out(cls, column: str, evidence: str) -> "Choice":
        """Record that one of the source's columns is no feature."""
        return cls(
            subject=column,
            value=LEFT_OUT,
            evidence=evidence,
            key="features.exclude",
            setting=column,
        )

    @property
    def is_of_column(self) -> bool:
        """Whether it says if something is a feature."""
        return self.value in (LEFT_OUT, KEPT)

    @property
    def line(self) -> str:
        """The choice in words, with the way to overrule it."""
        if self.value == LEFT_OUT:
            remedy = " To use it, name it in features.keep." if self.key else ""
            return f"Left out {self.subject}: {self.evidence}.{remedy}"
        if self.value == KEPT:
            return f"Kept {self.subject}: {self.evidence}. Otherwise name it in features.exclude."
        taken = "nothing" if self.value == NONE else self.value
        return f"Took {taken} for {self.subject}: {self.evidence}. Otherwise set {self.key}."


def columns_last(choices: Sequence[Choice]) -> list[Choice]:
    """Put the choices about columns after those that all figures depend on."""
    return sorted(choices, key=lambda choice: choice.is_of_column)
