"""Print a query for a person: a line for each column and each branch.

sqlglot's pretty printer puts every listed value on its own line, which triples the size
of a model. Here it prints each name, value and condition, and only the spacing is ours.
"""

from itertools import takewhile

from sqlglot import ErrorLevel, exp
from sqlglot.dialects.dialect import Dialect as Grammar

from pilz.codegen.dialects import Dialect
from pilz.codegen.nodes import Sql

_WIDTH = 100
_PRINTED_HERE = ("with_", "distinct", "expressions")


def render(statement: Sql, dialect: Dialect, indent: str = "  ") -> str:
    """The statement as text for this dialect."""
    return _Printer(dialect, indent).print(dialect.prepared(statement), "")


class _Printer:
    def __init__(self, dialect: Dialect, indent: str) -> None:
        self._dialect, self._step_in = dialect, indent
        grammar = Grammar.get_or_raise(dialect.name)
        self._generator = grammar.generator(unsupported_level=ErrorLevel.RAISE)

    def print(self, node: Sql, indent: str) -> str:
        match node:
            case exp.Select():
                return self._select(node, indent)
            case exp.Union() if not node.args.get("distinct"):
                sides = (self.print(side, indent) for side in (node.left, node.right))
                return f"\n{indent}UNION ALL\n{indent}".join(sides)
            case exp.Case():
                return self._case(node, indent)
            case exp.Alias():
                return f"{self.print(node.this, indent)} AS {self._plain(node.args['alias'])}"
            case exp.Add() if _holds_case(node.right):
                left, right = (self.print(side, indent) for side in (node.left, node.right))
                return f"{left}\n{indent}+ {right}"
            case exp.Paren() if _holds_case(node.this):
                return f"({self.print(node.this, indent + self._step_in)})"
            case exp.Or():
                rules = [self._plain(rule) for rule in node.flatten(unnest=False)]
                gap = " " if sum(map(len, rules)) < _WIDTH else f"\n{indent}{self._step_in}"
                return f"{gap}OR ".join(rules)
            case exp.In() if len(node.expressions) > 12:
                listed = _wrapped(
                    [self._plain(item) for item in node.expressions], indent + self._step_in
                )
                return f"{self._plain(node.this)} IN ({listed})"
        return self._plain(node)

    def _plain(self, node: Sql) -> str:
        return self._generator.generate(node, copy=False)

    def _case(self, node: exp.Case, indent: str) -> str:
        inner = indent + self._step_in
        if self._dialect.prefers_if and node.meta.get("tree"):
            return self._ifs(node, indent)
        lines = [
            f"WHEN {self.print(when.this, inner)} THEN {self.print(when.args['true'], inner)}"
            for when in node.args["ifs"]
        ]
        if default := node.args.get("default"):
            lines.append(f"ELSE {self.print(default, inner)}")
        head = f"CASE {self._plain(node.this)}" if node.this else "CASE"
        if sum(map(len, lines)) < _WIDTH - 30 and not any("\n" in line for line in lines):
            return f"{head} {' '.join(lines)} END"
        return head + "".join(f"\n{inner}{line}" for line in lines) + f"\n{indent}END"

    def _ifs(self, node: exp.Case, indent: str) -> str:
        inner = indent + self._step_in
        opened = [
            f"IF({self.print(when.this, inner)}, {self.print(when.args['true'], inner)},\n{inner}"
            for when in node.args["ifs"]
        ]
        return "".join(opened) + self.print(node.args["default"], inner) + ")" * len(opened)

    def _select(self, node: exp.Select, indent: str) -> str:
        inner = indent + self._step_in
        columns = [self.print(column, inner) for column in node.expressions]
        head = f" {', '.join(columns)} "
        if len(head) > _WIDTH - 40 or "\n" in head:
            plain = sum(1 for _ in takewhile(lambda c: isinstance(c, exp.Column), node.expressions))
            passed_on = [_wrapped(columns[:plain], inner)] if plain else []
            head = f"\n{inner}" + f",\n{inner}".join(passed_on + columns[plain:]) + f"\n{indent}"
        clauses = {k: v for k, v in node.args.items() if v and k not in _PRINTED_HERE}
        if "from_" in clauses:
            clauses["from_"] = exp.From(this=self._nested(clauses["from_"].this, indent))
        if "joins" in clauses:
            clauses["joins"] = [
                exp.Join(
                    **{
                        key: arg.copy() if key == "on" else arg
                        for key, arg in join.args.items()
                        if arg
                    }
                    | {"this": self._nested(join.this, indent)}
                )
                for join in clauses["joins"]
            ]
        rest = self._plain(exp.Select(expressions=[exp.Star()], **clauses).copy())
        pipeline = ",\n".join(self._step(step, indent) for step in node.ctes)
        distinct = " DISTINCT" if node.args.get("distinct") else ""
        select = f"SELECT{distinct}{head}{rest.removeprefix('SELECT *').lstrip()}".rstrip()
        return f"WITH\n{pipeline}\n{select}" if pipeline else select

    def _nested(self, rows: Sql, indent: str) -> Sql:
        """A derived table as finished text, and any other rows as they are."""
        kinds = exp.Select, exp.Union, exp.Var
        if not (isinstance(rows, exp.Subquery) and isinstance(rows.this, kinds)):
            return rows.copy()
        if isinstance(rows.this, exp.Var):  # the user's own query, into which sqlglot must not look
            return exp.Table(this=exp.var(self._plain(rows)))
        inner = indent + self._step_in
        body, alias = self.print(rows.this, inner), self._plain(rows.args["alias"])
        return exp.Table(this=exp.var(f"(\n{inner}{body}\n{indent}) AS {alias}"))

    def _step(self, step: exp.CTE, indent: str) -> str:
        note = f"-- {step.meta['note']}\n" if step.meta.get("note") else ""
        inlined = self._dialect.not_stored if step.meta.get("afresh") else ""
        body = self.print(step.this, indent + self._step_in)
        if step.meta.get("fenced"):
            body = self._dialect.fence.format(body)
        if step.meta.get("stops_filters") and self._dialect.bare_offset:
            body += " OFFSET 0"
        return f"{note}{step.alias} AS {inlined}(\n{indent}{self._step_in}{body}\n{indent})"


def _wrapped(items: list[str], indent: str) -> str:
    lines, length = [[items[0]]], 30 + len(items[0])
    for item in items[1:]:
        if length + len(item) > _WIDTH:
            lines.append([])
            length = len(indent)
        lines[-1].append(item)
        length += len(item) + 2
    return f",\n{indent}".join(", ".join(line) for line in lines)


def _holds_case(node: Sql) -> bool:
    """Whether it is a CASE, or a sum that ends in one."""
    while isinstance(node, exp.Paren | exp.Add):
        node = node.right if isinstance(node, exp.Add) else node.this
    return isinstance(node, exp.Case)
