"""Files as people save them give the clean file's model, or a message that names the cause."""

import gzip
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import pilz
from tests.support import tables

HEADER = ["customer", "charge", "zip", "country", "joined", "churn"]


def cells(rows=400):
    rng = np.random.default_rng(0)
    charge, zips = rng.uniform(10, 3000, rows), rng.choice(["01234", "1234", "90210"], rows)
    country, days = rng.choice(["NO", "SE", "NA"], rows), rng.integers(300, size=rows)
    label = tables.labels(
        charge / 700 + 2 * (zips == "01234") + 2 * (country == "NO") + days / 80 - 6
    )
    return [
        [
            f"C-{i}",
            "" if i % 40 == 39 else f"{charge[i]:.2f}",
            zips[i],
            country[i],
            str(date(2024, 1, 1) + timedelta(int(days[i]))),
            "Yes" if label[i] else "No",
        ]
        for i in range(rows)
    ]


def text(rows=None, header=HEADER, mark=",", **changes):
    def changed(row):
        return [changes.get(name, str)(cell) for name, cell in zip(HEADER, row, strict=False)]

    return "".join(mark.join(line) + "\n" for line in [header, *map(changed, rows or cells())])


def spelt(pattern):
    return lambda cell: date.fromisoformat(cell).strftime(pattern)


def trained(folder, content, name="data.csv", **options):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    job = {
        "source": {"url": str(folder / name), "key": "customer"},
        "target": "churn",
        "train": {"n_trees": 6},
    }
    return pilz.train(job, **options)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("clean"), text())


def test_types_come_from_every_cell(clean):
    kinds = {column.name: (column.kind, column.levels) for column in clean.stored.columns}
    assert kinds == {
        "charge": ("number", ()),
        "zip": ("text", ("01234", "1234", "90210")),
        "country": ("text", ("NA", "NO", "SE")),
        "joined": ("date", ()),
    }


SAME = {
    "semicolons and decimal commas": text(mark=";", charge=lambda c: c.replace(".", ",")),
    "thousands": text(
        mark=";", charge=lambda c: c and f"{float(c):,.2f}".translate(str.maketrans(",.", ".,"))
    ),
    "tabs": text(mark="\t"),
    "bom and crlf": "\ufeff" + text().replace("\n", "\r\n"),
    "blank and empty rows": text().replace("\nC-7,", "\n\nC-7,") + ",,,,,\n,,,,,\n\n",
    "title": "Customer export\n\n" + text(),
    "padded title": "Customer export,,,,,\n,,,,,\n" + text(),
    "spaces around headers": text(header=[f" {name} " for name in HEADER]),
    "NA": text(charge=lambda c: c or "NA"),
    "question mark": text(charge=lambda c: c or "?"),
    "a space": text(charge=lambda c: c or " "),
    "quoted": text(**dict.fromkeys(HEADER, lambda c: f'"{c}"')),
    "day first": text(joined=spelt("%d.%m.%Y")),
    "month first": text(joined=spelt("%m/%d/%Y")),
    "month names": text(joined=spelt("%d %b %Y")),
    "a space after each comma": text(mark=", "),
    "a last delimiter": text().replace("\n", ",\n"),
    "no last line end": text().rstrip(),
}


@pytest.mark.parametrize("variant", SAME)
def test_the_same_model(tmp_path, clean, variant):
    assert (model := trained(tmp_path, SAME[variant])).id == clean.id, model.summary.left_out


def test_gzip_and_a_stated_encoding(tmp_path, clean):
    assert trained(tmp_path, gzip.compress(text().encode()), "data.csv.gz").id == clean.id
    assert (
        trained(tmp_path, text().encode("utf-16"), source={"csv": {"encoding": "utf-16"}}).id
        == clean.id
    )


def test_label_spellings_are_one_class(tmp_path, clean):
    spellings = iter(np.random.default_rng(0).integers(4, size=400))
    mixed = text(
        churn=lambda c: {"Yes": ["Yes", "yes", "TRUE", " Yes"], "No": ["No", "NO", "false", "no "]}[
            c
        ][next(spellings)]
    )
    assert trained(tmp_path, mixed).stored.predictor == clean.stored.predictor


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            text(joined=lambda c: f"0{int(c[-1]) % 9 + 1}/{c[5:7]}/2024"),
            "day and month could be either way.*csv.date_format",
        ),
        (text(country=lambda c: c + "ü").encode("latin-1"), "csv.encoding"),
        (text(cells(3000)).encode() + b"Z,1,1,\xfc,2024-01-01,No\n", "csv.encoding"),
        (text(mark=";", charge=lambda c: f"1.{len(c)}00"), "decimal or thousands.*csv.decimal"),
        (
            text(cells(25_000)) + "Z,unknown,1,SE,2024-01-01,No\n",
            "'charge'.*'unknown'.*csv.missing",
        ),
        (text() + "Z,1,1,SE,2024-01-01,No,extra\n", "Line 402"),
        (text(header=["customer", "a", "A", "b", "c", "churn"]), "repeats the column name"),
        ("", "is empty"),
        (",".join(HEADER), "no rows"),
    ],
    ids=lambda value: value if len(value) < 60 else "file",
)
def test_what_is_ambiguous_or_broken_is_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(pilz.DataError, match=message):
        trained(tmp_path, content)


@pytest.mark.parametrize("positive", ["Yes", "'Yes'", "yes", "true"])
def test_positive_quoted_or_not(tmp_path, clean, positive):
    assert trained(tmp_path, text(), overrides=[f"target.positive={positive}"]).id == clean.id


def test_a_scoring_file_is_read_with_the_types_from_training(tmp_path, clean):
    rows = [
        ["007", "12", "1234", "NO", "2024-02-01"],
        ["7", "", "90210", "NO", ""],
        ["1.10", "0900", "1234", "NO", ""],
    ]
    (tmp_path / "new.csv").write_text(text(rows, HEADER[:-1]))
    job = {"source": {"url": str(tmp_path / "new.csv"), "key": "customer"}, "target": "churn"}
    result = pilz.score(job, model=clean, score={"output": {"path": tmp_path / "scores.parquet"}})
    frame = pl.DataFrame(
        {
            "charge": [12, None, 900],
            "zip": ["1234", "90210", "1234"],
            "country": "NO",
            "joined": [date(2024, 2, 1), None, None],
        }
    )
    scores = pl.read_parquet(tmp_path / "scores.parquet")
    assert scores["customer"].to_list() == ["007", "7", "1.10"] and not result.unseen
    np.testing.assert_allclose(
        scores["probability"], clean.predict(frame)["probability"], atol=1e-9
    )


def test_a_glob_of_files_whose_columns_come_in_another_order(tmp_path, clean):
    rows = cells()
    (tmp_path / "a.csv").write_text(text(rows[:150]))
    (tmp_path / "b.csv").write_text(text([row[::-1] for row in rows[150:]], HEADER[::-1], ";"))
    job = {
        "source": {"url": str(tmp_path / "*.csv"), "key": "customer"},
        "target": "churn",
        "train": {"n_trees": 6},
    }
    assert pilz.train(job).id == clean.id


def test_commas_in_the_names_of_a_semicolon_file(tmp_path):
    header = ["customer", *(f"{name}, a, b, c" for name in HEADER[1:3]), *HEADER[3:]]
    content = text(header=header, mark=";", charge=lambda c: "1,5", zip=lambda c: f"{c},a,b,c,d,e")
    assert "country" in trained(tmp_path, content).summary.importances


def test_a_header_without_the_row_names_is_refused(tmp_path):
    rows = "".join(f'"{at}",{at % 7},{at % 2}\n' for at in range(1, 90))
    with pytest.raises(pilz.DataError, match="one cell fewer"):
        trained(tmp_path, '"customer","churn"\n' + rows)


def test_a_short_year_that_may_come_first_is_not_read_as_the_day(tmp_path, clean):
    content = text(joined=spelt("%y/%m/%d"))
    with pytest.raises(pilz.DataError, match="year may come first"):
        trained(tmp_path, content)
    assert trained(tmp_path, content, source={"csv": {"date_format": "%y/%m/%d"}}).id == clean.id
