"""Numbers, dates and levels as people write them."""

import datetime as dt

import pytest

import slopewise as sw


@pytest.fixture
def column(saved, cells):
    def read(values, delimiter="\t", as_labels=False, **hints):
        text = f"n{delimiter}v\n" + "".join(f'{n}{delimiter}"{value}"\n' for n, value in enumerate(values))
        return cells(saved(text, **hints), ["v"], labels=["v"] if as_labels else None)["v"]

    return read


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1,234.5", "12", "1,000,000"], [1234.5, 12, 1e6]),
        (["1.234,5", "1.234", "0,5"], [1234.5, 1234, 0.5]),
        (["1 234,5", "2\u202f000"], [1234.5, 2000]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["1,5E-3", "−2,0e+2"], [0.0015, -200]),
        (["1.0D+03", "+.5", "5.", "(2.50)"], [1000, 0.5, 5, -2.5]),
        (["1.50-", "２２．５"], [-1.5, 22.5]),
        (["12 kg", "3.5kg", "0", "?"], [12, 3.5, 0, None]),
        (["$5", "-$1,200.50", "($3)"], [5, -1200.5, -3]),
        (["5,50 €", "1.200,00 €"], [5.5, 1200]),
        (["7%", "12.5 %"], [7, 12.5]),
        (
            ["1", "na", "N/A", "NaN", "NULL", "?", ".", "***", "#DIV/0!", "#n/a", " ", "2"],
            [1, *[None] * 10, 2],
        ),
        (["None", "NA", "n/a", " a ", ""], ["None", None, "n/a", "a", None]),
        (["TRUE", "false", "NA"], ["True", "False", None]),
        (["1st", "2nd", "3rd", "1st"], ["1st", "2nd", "3rd", "1st"]),
        (["10mg", "20mg", "placebo"], ["10mg", "20mg", "placebo"]),
        (["18-24", "25-34"], ["18-24", "25-34"]),
    ],
)
def test_cells(values, expected, column):
    assert column(values) == expected


@pytest.mark.parametrize(
    "values",
    [
        ["1.5", "2.5", "1,5"],
        ["1,234.5", "2.5", "1,23,4"],
        ["1", "2", "<5"],
        ["5k", "6k", "7k", "8k", "300"],
        [f"{n} kg" for n in range(20)] + ["300 g"],
        [f"{n}.5" for n in range(20)] + ["ND"] * 30,
        ["2020-01-01", "2020-01-02", "2020-02-30"],
    ],
)
def test_a_cell_unlike_its_column_is_refused(values, column):
    with pytest.raises(sw.SlopewiseError, match=rf"'v'.*'{values[-1]}'"):
        column(values)


def test_a_mark_that_reads_both_ways(column, saved, cells):
    assert column(["1.234", "950"], ",") == column(["1,234", "950"], ";") == [1.234, 950]
    assert column(["1,234", "950"], ",") == column(["1.234", "950"], ";", decimal=",") == [1234, 950]
    assert cells(saved("a;b\n0,5;1.234\n1;950\n"))["b"] == [1234, 950]
    assert cells(saved("a;b\n0.5;1.234\n1;950\n"))["b"] == [1.234, 950]
    with pytest.raises(sw.SlopewiseError, match="decimal="):
        column(["1.234", "950"], ";")


def test_evidence_may_come_in_the_last_chunk(column, small_chunks):
    assert column(["1"] * 900 + ["2,7"], ";")[-1] == 2.7
    assert column(["1.234"] * 900 + ["2,7"], ";")[0] == 1234
    assert column([""] * 900 + ["a"])[-1] == "a"
    assert column(["01/02/1970"] * 900 + ["01/13/1970"])[0] == 1
    with pytest.raises(sw.SlopewiseError, match="row 901"):
        column(["1"] * 900 + ["a"])


def test_missing_marks_can_be_replaced(column):
    assert column(["NA", "ZA", "-", ""], missing="-") == ["NA", "ZA", None, None]
    assert column(["1", "-999.0", "-", "2"], missing=[-999, "-"]) == [1, None, None, 2]


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d-%m-%Y", "%d.%m.%Y", "%d-%b-%y", "%d %B %Y"),
        *("%b %d, %Y", "%A, %B %d, %Y", "%d%b%Y", "%b-%y", "%m/%Y", "%Y-%m-%dT%H:%M:%S", "%m/%d/%Y %I:%M %p"),
        *("%d.%m.%Y %H:%M", "%Y-%m-%d %H:%M:%S.%fZ", "%Y-%m-%dT%H:%M%z"),
    ],
)
def test_dates(form, column):
    zone = dt.timezone(dt.timedelta(hours=-3.5)) if "%z" in form else None
    moments = [dt.datetime(1999, 2, 1, 0, 5, tzinfo=zone), dt.datetime(2024, 12, 31, 12, 30, 9, 500, zone)]
    texts = [moment.strftime(form) for moment in moments]
    parsed = [dt.datetime.strptime(text, form) for text in texts]
    expected = [moment.replace(tzinfo=moment.tzinfo or dt.UTC).timestamp() / 86400 for moment in parsed]
    assert column(texts) == pytest.approx(expected, rel=1e-15)


def test_a_column_may_mix_forms_of_date(column):
    assert column(["13/01/1970", "2/2/70", "1970-01-03", "04/01/1970 12:00"]) == [12, 32, 2, 3.5]


def test_dates_that_read_both_ways_need_the_option(column):
    with pytest.raises(sw.SlopewiseError, match=r"'v'.*date_order"):
        column(["01/02/1970", "01/03/1970"])
    assert (
        column(["01/02/1970"], date_order="dmy")
        == column(["01.02.1970"])
        == column(["1. Februar 1970"])
        == [31]
    )
    assert column(["01/02/1970"], date_order="mdy") == [1]


def test_levels_are_spelt_one_way(column):
    big = str(2**53 + 1)
    numbers = ["2", "2,0", "2,50", "007", "7", big, "1e+05"]
    assert column(numbers, as_labels=True) == ["2", "2", "2.5", "007", "7", big, "100000"]
    assert column(["31/12/2020", "2020-12-31"], as_labels=True) == ["2020-12-31"] * 2


def test_levels_that_look_alike_get_one_warning(column):
    with pytest.warns(sw.SlopewiseWarning, match="'Inc' / 'Inc.' and 'Male' / 'male' / 'ｍale'") as caught:
        column(["male", "Male", "ｍale", "Inc", "Inc.", "other"])
    assert len(caught) == 1


def test_padding_with_nuls_makes_no_new_level(saved, cells):
    data = saved("x,shop\n1,Paris\0\0\n2,Paris\n3,Rome\0\n4,Rome\n")
    assert cells(data)["shop"] == ["Paris", "Paris", "Rome", "Rome"]


@pytest.mark.parametrize("row_names", [False, True])
def test_numbers_beside_quoted_text_as_r_writes_them(saved, cells, small_chunks, row_names):
    numbers = [None if n % 7 == 3 else n / 8 for n in range(300)]
    lines = ['"x","town","day"', *(f'{"NA" if x is None else x},"Ulm, 2","2024-01-02"' for x in numbers)]
    text = "".join(f'"{n or ""}",' * row_names + f"{line}\n" for n, line in enumerate(lines))
    assert cells(saved(text), ["x", "town"]) == {"x": numbers, "town": ["Ulm, 2"] * 300}


def test_a_month_may_follow_its_year(saved, cells):
    assert cells(saved("month,x\n1970 Jan,1\n1970 Feb,2\n"))["month"] == [0, 31]
