"""Files as they are published give the rows of a clean one, or an error that names the cause."""

import csv
import gzip
import io
from datetime import UTC, date, datetime, time

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import pilz
from pilz.darkwing.adapters import connect
from pilz.darkwing.engine import Traffic
from pilz.darkwing.relation import readable
from pilz.settings.source import Source
from tests.support import tables
from tests.support.jobs import QUICK, assert_same_scores, in_duckdb


def read(file, trained=(), **keys):
    source = Source(url=str(file), **keys)
    with connect(source, Traffic()) as engine:
        relation = engine.relation(source, "source", trained)
        return engine.run(relation.select).select(readable(f).name for f in relation.fields)


@pytest.fixture
def saved(tmp_path):
    def save(text, name="rows.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (['"$67,349"', "$5", '"($1,200)"', "-$3"], [67349, 5, -1200, -3]),
        (["83.70%", "5%", "0", "NA"], [83.7, 5, 0, None]),
        (['"1.234,50 €"', '"7,25 €"'], [1234.5, 7.25]),
        (["2024-01-05", "0000-00-00"], [date(2024, 1, 5), None]),
        (["2024-01-05 03:00:00.000 -0800"], [datetime(2024, 1, 5, 11, tzinfo=UTC)]),
        ([r'"a \"b\", c"', "d"], ['a "b", c', "d"]),
        (["a ", " b", "a"], ["a", "b", "a"]),
        (["16-Mar-29", "16-Mar-98"], [date(2029, 3, 16), date(1998, 3, 16)]),
    ],
)
def test_cells_are_read_as_they_are_meant(saved, cells, values):
    file = saved("n,x\n" + "".join(f"{at},{cell}\n" for at, cell in enumerate(cells)))
    assert read(file)["x"].to_list() == values


@pytest.mark.parametrize("cells", [["$5", "7 €"], ["5%", "0.07"]])
def test_two_units_in_one_column_are_refused(saved, cells):
    with pytest.raises(pilz.DataError, match="mixes units"):
        read(saved("\n".join(["x", *cells])))


def test_a_unit_that_changes_after_training_is_refused_but_not_in_an_unused_column(saved):
    rows = [(at, at % 50, int(at % 50 > 40)) for at in range(600)]
    trained = saved("id,rate,y\n" + "".join(f"{i},{x}%,{y}\n" for i, x, y in rows))
    model = pilz.train(trained, target="y", train=QUICK)
    options = {"model": model, "score": {"output": {"path": trained.with_name("out.csv")}}}
    with pytest.raises(pilz.DataError, match="no unit, but had % in training"):
        pilz.score(saved("id,rate\n1,0.45\n", "later.csv"), **options)
    assert pilz.score(saved("z,rate\n$1,45%\n2 €,3%\n", "later.csv"), **options).totals.rows == 2


def test_a_century_is_told_by_the_name_or_by_the_job(saved):
    dates, past = "\n16-Mar-59\n16-Mar-98\n", [date(1959, 3, 16), date(1998, 3, 16)]
    assert read(saved("Date of Birth" + dates)).to_series().to_list() == past
    with pytest.raises(pilz.DataError, match=r"source\.csv\.century"):
        read(saved("due" + dates))
    assert read(saved("due" + dates), csv={"century": "past"}).to_series().to_list() == past
    assert read(saved("due" + dates), csv={"century": "nearest"})[0, 0] == date(2059, 3, 16)


BODY = "".join(f"{at},{at * 2},p{at % 3}\n" for at in range(1, 21))
CLEAN = pl.read_csv(io.StringIO("id,amount,plan\n" + BODY))


@pytest.mark.parametrize(
    "text",
    [
        ",X1,Y\nid,amount,plan\n" + BODY,
        '"Customers\nof March"\nid,amount,plan\n' + BODY,
        "id,amount,plan\r\n" + BODY.replace("p1\n", "p1\r\n").replace("p2\n", "p2\r"),
        "id,amount,plan\n" + BODY.replace("p1\n", "p1\n   \n"),
    ],
)
def test_a_layout_changes_no_row(saved, text):
    assert read(saved(text)).equals(CLEAN)


@pytest.mark.parametrize("last", ["Total,420,\n", ",420,\n", "Source: our records\n"])
def test_a_last_row_that_is_no_data_is_never_read_as_one(saved, last):
    file = saved("id,amount,plan\n" + BODY + last)
    with pytest.raises(pilz.DataError, match=r"source\.csv\.footer"):
        read(file)
    assert read(file, csv={"footer": 1}).equals(CLEAN)


def test_totals_are_found_above_a_note(saved):
    file = saved("id,amount,plan\n" + BODY + "Total,420,\n\nSource: finance,,\n")
    with pytest.raises(pilz.DataError, match=r"footer to 2"):
        read(file)
    assert read(file, csv={"footer": 2}).equals(CLEAN)


def test_a_workbooks_durations_and_times_of_day_are_read(tmp_path):
    import xlsxwriter

    with xlsxwriter.Workbook(file := tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        for at, (label, shown) in enumerate({"worked": "[h]:mm", "began": "hh:mm"}.items()):
            sheet.write(0, at, label)
            sheet.write_column(1, at, [0.25, 0.5], book.add_format({"num_format": shown}))
    assert read(file).rows() == [(21_600, time(6)), (43_200, time(12))]


def test_a_file_without_a_header_keeps_its_first_row(saved):
    for file, keys in ((saved(BODY, "bank.data"), {}), (saved(BODY), {"csv": {"header": False}})):
        assert read(file, **keys).rows() == CLEAN.rows()
    assert read(saved(BODY.replace(",", " "), "bank.data")).rows() == CLEAN.rows()


def test_every_format_gives_the_model_of_a_csv_file(tmp_path):
    frame = tables.customers(1500).with_columns(joined=pl.date(2020, 1, 1 + pl.col("id") % 28))
    frame.write_csv(tmp_path / "c.csv")
    frame.write_ndjson(tmp_path / "c.jsonl")
    frame.write_excel(tmp_path / "c.xlsx", position="A3")
    names = ("c.csv", "c.jsonl", "c.xlsx")
    keys = {"target": "churned", "source": {"key": "id"}, "train": QUICK}
    first, *others = (pilz.train(tmp_path / name, **keys).predict(frame) for name in names)
    for scores in others:
        assert_same_scores(scores, first)


def test_a_workbook_of_several_sheets_needs_one_named(tmp_path):
    import xlsxwriter

    with xlsxwriter.Workbook(file := tmp_path / "book.xlsx") as book:
        book.add_worksheet("Notes").write("A1", "Read me")
        CLEAN.write_excel(book, "Rows")
    with pytest.raises(pilz.JobError, match=r"source\.table.*'Notes', 'Rows'"):
        read(file)
    assert read(file, table="Rows").equals(CLEAN)


def test_a_folder_of_parquet_files_is_one_table(tmp_path):
    CLEAN.write_parquet(tmp_path / "rows", partition_by="plan")
    assert read(tmp_path / "rows").sort("id").equals(CLEAN)


def test_a_query_reads_the_file_and_so_does_the_export(tmp_path):
    frame = tables.customers(1500)
    frame.write_csv(file := tmp_path / "people.csv")
    source = {"key": "id", "query": "SELECT *, price / (1 + logins) AS dear FROM data"}
    model = pilz.train(file, target="churned", source=source, train=QUICK)
    expected = model.predict(frame.with_columns(dear=pl.col("price") / (1 + pl.col("logins"))))
    sql = pilz.export(file, model=model, source=source).sql
    assert "dear" in model.summary.importances
    assert_same_scores(in_duckdb(sql).sort("id"), expected)
    assert len(read(file, query="FROM 'people.csv' WHERE id < 7")) == 7
    with pytest.raises(pilz.JobError, match="as `data`"):
        read(file, query="FROM 'others.csv'")


@pytest.mark.parametrize("name", ["CLIENTNUM", "policy_number"])
def test_a_number_that_never_repeats_is_the_key_and_an_address_is_not(tmp_path, name):
    numbers = np.random.default_rng(0).choice(10**8, 1000, replace=False)
    frame = tables.customers(1000).select(
        pl.format("{} Maple Ridge", pl.col("id") + 1).alias("incident_location"),
        pl.exclude("id"),
        pl.Series(name, numbers),
    )
    frame.write_csv(file := tmp_path / "rows.csv")
    assert pilz.init(file, "churned", out=tmp_path / "job.yaml").findings.key == [name]


_ROW = st.tuples(
    st.integers(-(10**7), 10**7).map(lambda cents: cents / 100),
    st.sampled_from(["basic", "d'été", "a;b", 'say "no"', "5 € off", "x, y", "two\nlines"]),
    st.dates(date(1940, 1, 1), date(2026, 1, 1)),
)


@settings(
    max_examples=25,
    derandomize=True,
    phases=[Phase.generate],
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(
    rows=st.lists(_ROW, min_size=3, max_size=12),
    delimiter=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-be"]),
    ends=st.lists(st.sampled_from(["\n", "\r\n"]), min_size=1, max_size=2),
    amount=st.sampled_from(["{:.2f}", "{:,.2f}", "€{:,.2f}", "comma"]),
    day=st.sampled_from(["%Y-%m-%d", "%d %b %Y", "%B %d, %Y"]),
    title=st.sampled_from(["", "Export\n\n", '"An export\nof two lines"\n']),
    padding=st.sampled_from(["", " "]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    zipped=st.booleans(),
)
def test_any_spelling_reads_back_equal(
    tmp_path, rows, delimiter, encoding, ends, amount, day, title, padding, quoting, zipped
):
    def spelt(value):
        return f"{value:.2f}".replace(".", ",") if amount == "comma" else amount.format(value)

    text = io.StringIO(newline="")
    text.write(title)
    lines = [
        [at, spelt(x), word + padding, d.strftime(day)] for at, (x, word, d) in enumerate(rows)
    ]
    for at, cells in enumerate([["id", "amount", "plan", "joined"], *lines]):
        end = ends[at % len(ends)]
        csv.writer(text, delimiter=delimiter, lineterminator=end, quoting=quoting).writerow(cells)
    file, data = tmp_path / ("rows.csv" + ".gz" * zipped), text.getvalue().encode(encoding)
    file.write_bytes(gzip.compress(data) if zipped else data)
    found = read(file, csv={"encoding": encoding.removesuffix("-sig")})
    assert found.rows() == [(at, *row) for at, row in enumerate(rows)]


def test_years_may_have_two_digits_or_four(saved):
    found = read(saved("due\n09/08/16\n9/13/2016\n")).to_series().to_list()
    assert found == [date(2016, 9, 8), date(2016, 9, 13)]


def test_a_stated_format_makes_dates_of_digits_that_all_fit_it(saved):
    file = saved("day,amount\n930705,930705\n010203,12\n")
    found = read(file, csv={"date_format": "%y%m%d"})
    assert found.rows() == [(date(1993, 7, 5), 930705), (date(2001, 2, 3), 12)]


def test_ids_saved_with_a_point_are_whole_numbers(saved):
    assert read(saved("id,x\n1001.0,1.0\n1002.0,1.5\n")).dtypes == [pl.Int64, pl.Float64]


def test_json_keeps_quoted_digits_and_lists(saved):
    line = '{"zip": "90210", "n": 3, "tags": ["a"], "of": {"day": "2024-03-31", "sum": "$1.50"}}\n'
    assert read(saved(line, "rows.jsonl")).rows() == [("90210", 3, ["a"], date(2024, 3, 31), 1.5)]


def test_an_encoding_that_failed_is_not_proposed_again(saved):
    with pytest.raises(pilz.DataError, match=r"not cp1252 text.*to utf-16 or gbk"):
        read(saved("id,name\n1,丂\n", encoding="gbk"), csv={"encoding": "cp1252"})


def test_a_second_sheet_is_a_related_table(tmp_path):
    import xlsxwriter

    frame = tables.customers(1000).rename({"id": "user_id"})
    with xlsxwriter.Workbook(file := tmp_path / "book.xlsx") as book:
        frame.select("user_id", "churned").write_excel(book, "Labels")
        frame.select("user_id", "logins").write_excel(book, "Use")
    pilz.init(file, "churned", table="Labels", related="Use", out=tmp_path / "job.yaml")
    assert list(pilz.train(tmp_path / "job.yaml").summary.importances) == ["logins of Use"]


@pytest.mark.parametrize(
    ("text", "keys", "values"),
    [
        ('n,x\n1,"C:\\temp"\n2,"say \\"hi\\" ok"\n', {}, ["C:\\temp", 'say "hi" ok']),
        ("n,x\n" + "1,a\n" * 70 + '2,"27\\""\n', {}, ["a"] * 70 + ['27"']),
        ('n,x\n1,a\n2,b\n"Filters:\nx is 1"\n', {"footer": 1}, ["a", "b"]),
        ('"n\nunit",x\r\n1,a\r\n2,b\r\n', {}, ["a", "b"]),
        ('n,x,y\n1,  "a",  0\n,\n2,  "b",  1\n', {}, ["a", "b"]),
        (",x,y\n0,5,1\n1,6,0\n", {}, [5, 6]),
        ("x\n16/03/39\n16/03/2060\n", {"century": "past"}, [date(1939, 3, 16), date(2060, 3, 16)]),
        (
            "x\n31.03.2024\n01.04.2024 10:00\n",
            {},
            [datetime(2024, 3, 31), datetime(2024, 4, 1, 10)],
        ),
        ("x\n2024-03-31 09\n", {"date_format": "%Y-%m-%d %H"}, [datetime(2024, 3, 31, 9)]),
    ],
)
def test_an_untidy_file_loses_nothing(saved, text, keys, values):
    assert read(saved(text), csv=keys)["x"].to_list() == values


def test_neither_a_byte_order_mark_nor_a_date_format_changes_a_key(saved):
    file, keys = saved("\ufeffid\n100101\n", encoding="utf-16-be"), {"encoding": "utf-16-be"}
    assert read(file, key="id", csv=keys | {"date_format": "%y%m%d"})["id"].to_list() == [100101]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ('{"x": 1}\n{"x": "NA"}\n', [1, None]),
        ('{"x": 12345678901234567890}\n', ["12345678901234567890"]),
        ('{"x": 1.234, "p": "1,5"}\n', [1.234]),
    ],
)
def test_json_numbers_are_read_as_stored(saved, text, values):
    assert read(saved(text, "a[1].jsonl"))["x"].to_list() == values


def test_a_spelling_is_remembered_through_a_query(saved):
    rows = "".join(f"{at},{at % 9 + 1}.{at % 7}00.500,{int(at % 9 > 6)}\n" for at in range(300))
    source = {"query": "SELECT id, y, price / 2 AS half FROM data", "key": "id"}
    model = pilz.train(saved("id,price,y\n" + rows), target="y", source=source, train=QUICK)
    later = saved("id,price,y\n1,900.500,0\n", "later.csv")
    assert read(later, model.stored.columns, query=source["query"])["half"].to_list() == [450_250]


def test_an_export_names_a_sheet_as_its_table(tmp_path, churn_model):
    sheet = {"source": {"url": str(tmp_path / "book.xlsx"), "table": "Order lines"}}
    assert '"Order lines"' in pilz.export(sheet, "postgres", model=churn_model).sql
