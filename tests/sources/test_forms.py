"""One table, saved in many ways."""

import bz2
import gzip
import lzma
import random
import re
from compression import zstd

import pytest

import slopewise as sw
from slopewise.sources.opening import open_source

rng = random.Random(1)
TABLE = {
    "y": [round(rng.gauss(0, 9), 2) for _ in range(30)],
    "Größe": [round(rng.uniform(1, 50), 1) for _ in range(30)],
    "g": [rng.choice(["ab", "None", "é"]) for _ in range(30)],
}
HEADER = "y,Größe,g\n"
LINES = [",".join(map(str, row)) + "\n" for row in zip(*TABLE.values(), strict=True)]
BODY = "".join(LINES)
CLEAN = HEADER + BODY
SUMS = f"{sum(TABLE['y']):.2f},{sum(TABLE['Größe']):.1f}"
QUOTED = '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1]


def within(text):
    return HEADER + "".join(LINES[:9]) + text + "".join(LINES[9:])


FORMS = {
    "clean": CLEAN,
    "no final line end": CLEAN[:-1],
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", " | "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": QUOTED.replace(".", ","),
    "spaces and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "aligned": "".join("".join(f"{c:>9}" for c in line.split(",")) + "  \r\n" for line in CLEAN.splitlines()),
    "quoted between spaces": QUOTED.replace(",", "  "),
    "padded": CLEAN.replace(",", " , "),
    "padded quotes": QUOTED.replace(",", ", "),
    "sep line": "sep=:\n" + CLEAN.replace(",", ":"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separators below the header": HEADER + BODY.replace("\n", ",\n"),
    "trailing separator in the header": "y,Größe,g,\n" + BODY,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "crcrlf": CLEAN.replace("\n", "\r\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r", 4).replace("\n", "\r\n", 7),
    "minus": CLEAN.replace("-", "−"),
    "decomposed": HEADER + BODY.replace("é", "e\u0301"),
    "mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-le"),
    "windows": CLEAN.encode("cp1252"),
    "title": "Effect of Größe on y\n\n" + CLEAN,
    "title with commas": "Report for Smith, Jones, and Co\n\n" + CLEAN,
    "padded title": "Report,,\n,,\n" + CLEAN,
    "export details": "Response:,y\nDate,2024-01-31\nRows,30\n\n" + CLEAN,
    "comments": '# 5" of rain, "more\n# y: yield, in t, dry\n' + CLEAN,
    "commented header": "# " + CLEAN,
    "comment within": within("# calibrated here, twice\n"),
    "group headings": ",Measures,\n" + CLEAN,
    "units": HEADER + "kg,cm,\n" + BODY,
    "bracketed units": HEADER + "[kg],[cm],[-]\n" + BODY,
    "details below the header": HEADER + "Code,D7BT,\nRelease,17-01-2024,\nNotes,,\nUnit,cm,\n" + BODY,
    "ruler": HEADER + "---,---,---\n" + BODY,
    "empty lines": "\n\n" + within("\n  \n") + "\n,,\n , ,\n",
    "header again": within(HEADER),
    "header before every row": HEADER + HEADER.join(LINES),
    "row names": '"y","Größe","g"\n' + "".join(f'"{n}",{line}' for n, line in enumerate(LINES)),
    "bare row names": ("y,Größe,g\n" + "".join(f"{n},{line}" for n, line in enumerate(LINES))).replace(
        ",", "\t"
    ),
    "single-quoted names": "'y','Größe','g'\n" + BODY,
    "labelled names": "Data:   y  Größe  g\n" + BODY.replace(",", "  "),
    "a number among the details": HEADER + "Code,0017,\nUpdated,12/01/2024,\nPeriod,,\n" + BODY,
    "joined with their marks": within("\ufeff" + HEADER),
    "index": "," + HEADER + "".join(f"{n},{line}" for n, line in enumerate(LINES)),
    "footer": CLEAN + "\nSource: Office, 2020\n* provisional\n(30 rows)",
    "padded footer": CLEAN + ",,\nEnd of report,,\n",
    "second table": CLEAN + "\nlevel,count\n1,12\n2,18\n",
    "row count": CLEAN + "30 rows\n",
    "end-of-file mark": CLEAN + "\x1a",
    "total": CLEAN + "Total,812,\n",
    "total under a ruler": CLEAN + f"-----\n{SUMS},TOTAL\nSource: us\n",
    "total with no label": CLEAN + f"{SUMS},\n",
    "total in another language": CLEAN + f"{SUMS},Yhteensä\n",
    "statistics": CLEAN + "\nMean,25,\nSD,3,\n",
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd in two frames": zstd.compress(HEADER.encode()) + zstd.compress(BODY.encode()),
}


@pytest.mark.parametrize("names", [(), ("y",), ("y", "Größe", "g")], ids=len)
@pytest.mark.parametrize("form", FORMS)
def test_reads_as_the_clean_file(form, names, saved, cells):
    assert cells(saved(FORMS[form]), names) == {name: TABLE[name] for name in names or TABLE}


def notes(data, cells):
    with open_source(data) as source:
        cells(source)
        return source.notes()


def test_one_line_says_how_an_untidy_file_was_read(saved, cells):
    untidy = ("Title\n" + CLEAN + "Total,1,\n").replace(",", ";").replace(".", ",").encode("cp1252")
    assert notes(saved(CLEAN), cells) == ()
    assert notes(saved(untidy), cells) == (
        "Read data.csv with Windows-1252 text, semicolons between cells and decimal commas, "
        "skipping 1 line above the table and 1 totals row.",
    )
    assert "unnamed" in notes(saved(FORMS["index"]), cells)[0]


def test_names_and_units_may_both_be_comments(saved, cells):
    assert cells(saved("#y Größe g\n#kg cm -\n" + BODY.replace(",", " ")), list(TABLE)) == TABLE


def test_hints_settle_the_form(saved, cells):
    assert list(cells(saved(BODY, header=False)).values()) == list(TABLE.values())
    assert cells(saved('1.5  8\t"a b"\n2.5  6\t"c"\n', header=False))["x2"] == [8, 6]
    assert cells(saved("a,b,c\n1,2,3\n" + CLEAN, header=3)) == TABLE
    assert cells(saved(CLEAN + "1,2,3,4\n", footer=1)) == TABLE
    assert cells(saved(CLEAN.replace(",", "~"), delimiter="~")) == TABLE
    assert cells(saved(CLEAN.encode("mac_roman"), encoding="mac_roman")) == TABLE
    assert cells(saved(CLEAN + "1,2,Total\n", totals="keep"))["g"][-1] == "Total"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (within("1,2,5,ab\n"), "line 11 .* 4 cells"),
        (within("1,ab\n"), "line 11 .* 2 cells"),
        (CLEAN + "1.5,2", "truncated"),
        (CLEAN + "1.5", "truncated"),
        (within('1,2,"ab\n'), "line 11 .* never closed"),
        (within("\n\n1,2o,ab\n"), r"'Größe'.* row 10 \(line 13 of .* '2o'.* C\(Größe\)"),
        (HEADER + "oops,2,ab\n" + BODY, "line 2 .* 'oops'"),
        (CLEAN + "oops,2,ab\n", "line 32 .* 'oops'"),
        (within('1,2,"ab\n1,2,ab\n1,2,"ab\n'), "line 11 .* never closed"),
        ("g,x,y\nblank,ND,ND\na,1,2\nb,3,5\nc,4,4\n", "line 2 .* 'ND'"),
        (BODY, "header=False"),
        ("", "empty"),
        ("\n \n", "empty"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "not"),
        (gzip.compress(CLEAN.encode())[:-20], "truncated"),
        (zstd.compress(CLEAN.encode())[:-20], "truncated"),
        ("y,x,y\n1,2,3\n", "columns 1 .* and 3"),
    ],
    ids=range(17),
)
def test_refusals(content, message, saved, cells):
    with pytest.raises(sw.SlopewiseError, match=message):
        cells(saved(content))


@pytest.mark.parametrize(
    "hint",
    [{"delimiter": "ab"}, {"decimal": ";"}, {"encoding": "rot13"}, {"header": -1}, {"date_order": "x"}],
)
def test_a_bad_hint_is_refused_at_once(hint):
    with pytest.raises(sw.SlopewiseError, match=next(iter(hint))):
        sw.read("absent.csv", **hint)


def test_a_late_bad_byte_is_refused_by_line(saved, cells):
    with pytest.raises(sw.SlopewiseError, match=r"Line 200002 .*0xFF.*encoding="):
        cells(saved(b"y,g\n" + b"1.25,ab\n" * 200_000 + b"2,\xff\n"), ["y"])


def test_an_endless_line_is_refused(saved, cells):
    with pytest.raises(sw.SlopewiseError, match="limit of 16 MB"):
        cells(saved(b"y,x\n" + b"1" * 2**25))


def test_names_match_exactly_first_and_then_loosely(saved, cells):
    data = saved('a,A, Gro\u0308ße ,"two\nlines"\n1,2,3,4\n')
    assert cells(data, ["A", "größe", "two lines"]) == {"A": [2], "größe": [3], "two lines": [4]}
    with pytest.raises(sw.SlopewiseError, match="Did you mean 'Größe'"):
        cells(saved("About y and Grösse\n" + CLEAN), ["y", "Gröe"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n1,5\n\n2,5\n", {"x": [1.5, None, 2.5]}),
        ("body mass\n1\n2\n", {"body mass": [1, 2]}),
        ("g\nNew York\nRome\n", {"g": ["New York", "Rome"]}),
        ("x,g\n1,a\n,\n3,b\n", {"x": [1, None, 3], "g": ["a", None, "b"]}),
        ("g,x\na,1\nb,2\nChad,\n", {"g": ["a", "b", "Chad"], "x": [1, 2, None]}),
        ("x,g\n1,a\n2\n3\n4,b\n", {"x": [1, 2, 3, 4], "g": ["a", None, None, "b"]}),
        ('x,g\n1,5" pipe\n2,"a,b"\n3,6" pipe\n', {"x": [1, 2, 3], "g": ['5" pipe', "a,b", '6" pipe']}),
        ("city      rain mm\nNew York  1\nRome      2\n", {"city": ["New York", "Rome"], "rain mm": [1, 2]}),
        ("land,1990,1991\nA,1.5,2\nB,3,4\n", {"land": ["A", "B"], "1990": [1.5, 3], "1991": [2, 4]}),
        ("colour,x\n#ff0000,1\n#00ff00,2\n", {"colour": ["#ff0000", "#00ff00"], "x": [1, 2]}),
        ("x,y\n1,2\n2,4\n3,6\n6,12\n", {"x": [1, 2, 3, 6], "y": [2, 4, 6, 12]}),
        (
            "g,x\ngood,9\npoor,1\ngood,8\naverage,2\n",
            {"g": ["good", "poor", "good", "average"], "x": [9, 1, 8, 2]},
        ),
        ("g,x\nBP,1\nTotal,7\nEni,2\nTotal,4\n", {"g": ["BP", "Total", "Eni", "Total"], "x": [1, 7, 2, 4]}),
        (
            "g,x\na,1\na,2\na Total,3\nb,4\nb,5\nb Total,9\nGrand Total,12\n",
            {"g": list("aabb"), "x": [1, 2, 4, 5]},
        ),
        ("g,x\nTotal,9\na,1\nb,3\nc,5\n", {"g": list("abc"), "x": [1, 3, 5]}),
        ('n,g\n1,"a|b"\n2,"a|c"\n3,"a|b"\n', {"n": [1, 2, 3], "g": ["a|b", "a|c", "a|b"]}),
        ("g,h\na,&1;\nb,&2;\nc,&3;\n", {"g": list("abc"), "h": ["&1;", "&2;", "&3;"]}),
        ("x\ty\nA\t1\t5\nB\t2\t7\nC\t4\t6\n", {"x": [1, 2, 4], "y": [5, 7, 6]}),
        ("q,x\nAge:,1\nSource: well,2\n", {"q": ["Age:", "Source: well"], "x": [1, 2]}),
        ("g,x\na,1\nb,2\nAcme Inc.,\n", {"g": ["a", "b", "Acme Inc."], "x": [1, 2, None]}),
        ("Missing: -999\nx,y\n1,-999.0\n2,-99\n", {"x": [1, 2], "y": [None, -99]}),
        ("t\n1970Q1\n1970Q2\n1970-Q3\nQ4 1970\n", {"t": [0, 90, 181, 273]}),
        ("t\n2008-09\n2009-10\n", {"t": ["2008-09", "2009-10"]}),
        ('c,n\n" $(1,234.50)",1\n $-  ,2\n $5.10 ,3\n', {"c": [-1234.5, 0, 5.1], "n": [1, 2, 3]}),
        ("c;n\n1.234,50 €;1\n -   € ;2\n-5,10 €;4\n", {"c": [1234.5, 0, -5.1], "n": [1, 2, 4]}),
        ("y,x\n", {"y": [], "x": []}),
    ],
)
def test_small_tables(text, expected, saved, cells):
    assert cells(saved(text)) == cells(saved(text), list(expected)) == expected


def test_an_unlabelled_total_is_checked_against_every_chunk(saved, cells, small_chunks):
    rows = "".join(f"{n},{n % 7}\n" for n in range(2000))
    assert len(cells(saved(f"a,b\n{rows}1999000,5995\n"))["a"]) == 2000
    assert len(cells(saved(f"a,b\n{rows}1000000,3000\n"))["a"]) == 2001


def test_a_long_run_of_empty_rows_is_part_of_the_footer(saved, cells, small_chunks):
    assert cells(saved(HEADER + BODY * 9 + "Source: us,,\n" + ",,\n" * 2000))["y"] == TABLE["y"] * 9


def test_a_row_is_located_across_chunks(saved, cells, small_chunks):
    text = "Title\nx,g\n" + '1,"a\nb"\n\n' * 1000 + "oops,c\n" + "1,c\n" * 500
    with pytest.raises(sw.SlopewiseError, match=r"row 1001 \(line 3003 "):
        cells(saved(text), ["x", "g"])


@pytest.mark.parametrize("odd", ["1,2,3,4,5,6,7,8,9\n", "1,2,3,4,5,6,7,8,9\n1,2,3,4,5,6,7\n"])
def test_a_long_row_is_noticed_when_few_columns_are_used(odd, saved, cells, small_chunks):
    rows = "1,2,3,4,5,6,7,8\n" * 300
    assert cells(saved(f"a,b,c,d,e,f,g,h\n{rows}"), ["c"]) == {"c": [3] * 300}
    with pytest.raises(sw.SlopewiseError, match="line 302 "):
        cells(saved(f"a,b,c,d,e,f,g,h\n{rows}{odd}{rows}"), ["c"])


def test_a_level_is_not_taken_for_a_name(saved, cells):
    with pytest.raises(sw.SlopewiseError, match="no column 'ab'"):
        cells(saved(CLEAN), ["ab"])


@pytest.mark.parametrize(
    "heading",
    [
        "#hour wind temp\n#hr   m/s  degC\n",
        "# hour wind temp\n# [h] [kn] [K]\n",
        "# From the buoy\n# hour wind temp\n# h kg kg\n",
        "# my buoy data\n# hour wind temp\n",
    ],
)
@pytest.mark.parametrize("delimiter", [" ", ","])
def test_commented_names_may_have_commented_units_below(saved, cells, heading, delimiter):
    heading = re.sub(r"(?<=[^# ]) +", delimiter, heading)
    text = heading + "".join(delimiter.join(map(str, (n, n % 3, n % 5))) + "\n" for n in range(8))
    table = cells(saved(text))
    assert [name.lstrip("#") for name in table] == ["hour", "wind", "temp"]
    assert table["wind"] == [n % 3 for n in range(8)]
