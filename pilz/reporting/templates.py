"""The Jinja templates. They escape every value, so that a user's text stays text."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from pilz.evaluation.amounts.sentences import merits_table
from pilz.evaluation.sentences import figure, money, percent, percent_range
from pilz.evaluation.summary import Summary

TEMPLATES = Environment(
    loader=PackageLoader("pilz.reporting", "html"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {
    "merits": merits_table,
    "money": money,
    "percent": percent,
    "percent_range": percent_range,
    "count": lambda value: f"{value:,.0f}",
    "figure": lambda value, digits=3: figure(value, digits),
}


def summary_html(summary: Summary) -> str:
    """The model's summary, for a notebook."""
    return TEMPLATES.get_template("summary.html").render(summary=summary)
