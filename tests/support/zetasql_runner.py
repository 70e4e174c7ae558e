"""Run a query on ZetaSQL's reference evaluator, in the environment that has it.

Standard input is JSON with `sql` and `tables`, each of which has `types` and `rows` of text.
"""

import json
import sys

from zetasql import types
from zetasql.api import CatalogBuilder, TableBuilder
from zetasql.core import ZetaSqlLocalService


def evaluated(sql, tables):
    language, features = types.LanguageOptions.maximum_features(), types.LanguageFeature
    language.enabled_language_features += [
        features.FEATURE_ANNOTATION_FRAMEWORK,
        features.FEATURE_COLLATION_SUPPORT,
    ]
    language.product_mode = types.ProductMode.PRODUCT_EXTERNAL  # only BigQuery's types
    catalog, steps, content = CatalogBuilder("db"), [], {}
    for name, table in tables.items():
        raw, columns = TableBuilder(f"raw_{name}"), []
        for at, (column, held) in enumerate(table["types"].items()):
            raw.add_column(f"c{at}", types.TypeKind.TYPE_STRING)
            columns.append(f"CAST(c{at} AS {held}) AS `{column}`")
        catalog.add_table(raw.build())
        steps.append(f"`{name}` AS (SELECT {', '.join(columns)} FROM raw_{name})")
        rows = [types.TableData.Row(cell=[*map(cell_of, row)]) for row in table["rows"]]
        content[f"raw_{name}"] = types.TableContent(table_data=types.TableData(row=rows))
    catalog.with_builtin_functions(types.ZetaSQLBuiltinFunctionOptions(language_options=language))
    result = ZetaSqlLocalService.get_instance().evaluate_query(
        sql=f"WITH {', '.join(steps)} SELECT * FROM (\n{sql}\n)",
        simple_catalog=catalog.build(),
        options=types.AnalyzerOptions(language_options=language),
        table_content=content,
    )
    names = [column.name for column in result.prepared.columns]
    rows = result.content.table_data.row
    return [dict(zip(names, map(value_of, row.cell), strict=True)) for row in rows]


def cell_of(text):
    return types.Value() if text is None else types.Value(string_value=text)


def value_of(cell):
    held = (message := cell.to_proto()).WhichOneof("value")
    return held and getattr(message, held)


if __name__ == "__main__":
    json.dump(evaluated(**json.load(sys.stdin)), sys.stdout)
