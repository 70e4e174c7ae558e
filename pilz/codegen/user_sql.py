"""SQL that the user wrote. It goes to the engine as written, but only as one closed piece."""

from dataclasses import dataclass
from datetime import date
from itertools import pairwise

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import SqlglotError

from pilz.codegen.dialects import Dialect
from pilz.codegen.nodes import Sql, select_from
from pilz.errors import JobError

_OPENING = (TokenType.SELECT, TokenType.WITH, TokenType.FROM, TokenType.L_PAREN, TokenType.VALUES)
_PARENTHESES = (TokenType.L_PAREN, TokenType.R_PAREN)
_WRITING = (TokenType.INSERT, TokenType.UPDATE, TokenType.DELETE, TokenType.MERGE)


def table_named(table: str, key: str, dialect: Dialect) -> exp.Table:
    """`orders`, `sales.orders` or `"Sales"."Order lines"`; other text is one name as it stands."""
    try:
        tokens = sqlglot.tokenize(table, dialect.name)
    except SqlglotError:
        tokens = []
    parts, dots = tokens[::2], tokens[1::2]
    spelt = "".join(table[token.start : token.end + 1] for token in tokens)
    well_formed = (
        len(tokens) in (1, 3, 5)
        and spelt == table.strip()
        and all(dot.token_type is TokenType.DOT for dot in dots)
        and all(p.token_type is TokenType.IDENTIFIER or p.text.isidentifier() for p in parts)
    )
    if well_formed:
        names = [exp.Identifier(this=part.text, quoted=True) for part in parts]
        for name, part in zip(names, parts, strict=True):
            if part.token_type is not TokenType.IDENTIFIER:
                name.set("this", dialect.unquoted(table[part.start : part.end + 1]))
    else:
        names = [exp.Identifier(this=part, quoted=True) for part in table.split(".", 2)]
    if not all(name.name.strip() for name in names):
        raise JobError(f"{key} is {table!r}, which is not a table's name.")
    return exp.Table(**dict(zip(("this", "db", "catalog"), reversed(names), strict=False)))


def table_rows(table: str, key: str, dialect: Dialect) -> exp.Select:
    """All rows of the table that the user named under `key`."""
    return select_from(table_named(table, key, dialect))


@dataclass(frozen=True)
class UserSql:
    """Reads SQL that was written for one engine."""

    dialect: Dialect
    as_of: date | None
    """The value of `:as_of`; None for the day on which the SQL runs."""
    into: Dialect | None = None
    """Another engine, to translate it for."""

    def query(self, text: str, key: str) -> Sql:
        """One SELECT, to follow FROM. `key` names the setting in any error."""
        body, kinds = _closed(text, key, self.dialect)
        writes = any(
            kind in _WRITING and before in _PARENTHESES and after is not TokenType.COMMA
            for before, kind, after in zip(kinds, kinds[1:], kinds[2:], strict=False)
        )
        if writes or kinds[0] not in _OPENING:
            raise JobError(f"{key} must be one SELECT. Pilz only reads its source.")
        alias = exp.TableAlias(this=exp.to_identifier("pilz_query"))
        return exp.Subquery(this=exp.Var(this=f"\n{self._final(body, key)}\n"), alias=alias)

    def expression(self, text: str, key: str, *, is_condition: bool = False) -> Sql:
        """One value or condition, in parentheses."""
        closed = _closed(text, key, self.dialect)[0]
        return exp.Paren(this=exp.Var(this=self._final(closed, key, is_condition)))

    def _final(self, text: str, key: str, is_condition: bool = False) -> str:
        day = f"CAST('{self.as_of.isoformat()}' AS DATE)" if self.as_of else "CURRENT_DATE"
        for start, end in reversed(as_of_places(text, self.dialect)):
            text = text[:start] + day + text[end:]
        if self.into is None or self.into.name == self.dialect.name:
            return text
        try:
            parsed = sqlglot.parse_one(text, self.dialect.name)
            return self.into.translated(parsed, is_condition=is_condition)
        except SqlglotError as error:
            raise JobError(
                f"{key} cannot be translated from {self.dialect.name} to {self.into.name}: "
                f"{str(error).splitlines()[0]} Make it a view there, and export with --from."
            ) from None


def as_of_places(text: str, dialect: Dialect) -> list[tuple[int, int]]:
    """Where each `:as_of` starts and ends."""
    spans = ((a.start, b.end + 1) for a, b in pairwise(sqlglot.tokenize(text, dialect.name)))
    return [(start, end) for start, end in spans if text[start:end].lower() in (":as_of", "$as_of")]


def _closed(text: str, key: str, dialect: Dialect) -> tuple[str, list[TokenType]]:
    """The text up to its last token, which cannot reach past parentheses put around it."""
    try:
        tokens = sqlglot.tokenize(text, dialect.name)
    except SqlglotError:
        raise JobError(f"{key} has a quote or comment that is never closed.") from None
    while tokens and tokens[-1].token_type is TokenType.SEMICOLON:
        tokens.pop()
    kinds, depth = [token.token_type for token in tokens], 0
    if not kinds:
        raise JobError(f"{key} is empty. Fill it in or remove it.")
    if TokenType.SEMICOLON in kinds:
        raise JobError(f"{key} holds several statements. Pilz takes one, and only reads.")
    for kind in kinds:
        depth += (kind is TokenType.L_PAREN) - (kind is TokenType.R_PAREN)
        if depth < 0:
            break
    if depth:
        raise JobError(f"{key} has parentheses that do not match.")
    return text[: tokens[-1].end + 1].strip(), kinds
