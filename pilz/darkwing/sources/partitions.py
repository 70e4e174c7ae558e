"""Columns that come from folders called `name=value`, as Hive lays files out."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from sqlglot import exp

from pilz.codegen.nodes import Sql, among, call, case, text, whole

_NULLS = ("__HIVE_DEFAULT_PARTITION__", "NULL")


def partition_names(files: Sequence[Path]) -> list[str]:
    """The names that every file has a folder for."""
    named = [
        [part.partition("=")[0] for part in file.parent.parts if re.fullmatch("[^=]+=[^=]*", part)]
        for file in files
    ]
    return [name for name in dict.fromkeys(named[0]) if all(name in each for each in named)]


def added_by_folders(files: Sequence[Path], columns: Collection[str]) -> list[str]:
    """The partitions that are columns. A file's column of the same name comes first."""
    taken = {column.lower() for column in columns}
    return [name for name in partition_names(files) if name.lower() not in taken]


def partition_text(path: Sql, name: str) -> Sql:
    """The partition's value as text, from a file's path."""
    found = call("REGEXP_EXTRACT", path, text(f".*/{re.escape(name)}=([^/]*)/"), whole(1))
    is_null = among(found.copy(), [text(word) for word in _NULLS])
    return case([(is_null, exp.Null())], call("URL_DECODE", found))
