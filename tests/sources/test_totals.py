"""Totals are left out, and observations that only look like totals are not."""

import pytest

import slopewise as sw

HEADER = "firm,sales,staff\n"
SALES, STAFF = [12, 45, 31, 77, 20, 58, 64, 13], [3.5, 8, 2, 6.5, 9, 4, 1.5, 5.5]
BODY = "".join(f"{name},{x},{y}\n" for name, x, y in zip("abcdefgh", SALES, STAFF, strict=True))


def placed(rows, on_top):
    return HEADER + (rows + BODY if on_top else BODY + rows)


@pytest.mark.parametrize("on_top", [False, True])
@pytest.mark.parametrize(
    "row",
    [
        "Total,320,40",
        "Total,40,5",
        "Total,900,7",
        "Total,0,0",
        "World total,320,5",
        "Mean,40,5",
        "Europe,320,40",
    ],
)
def test_a_total_is_left_out(row, on_top, saved, cells):
    assert cells(saved(placed(row + "\n", on_top)))["sales"] == SALES


def test_statistics_go_with_the_mean(saved, cells):
    assert cells(saved(placed("Mean,40,5\nSD,24.8,2.7\nn,8,8\n", False)))["sales"] == SALES


@pytest.mark.parametrize("on_top", [False, True])
@pytest.mark.parametrize(
    "rows",
    ["Total Wine,50,4\n", "Total Bran,50,4\nTotal Corn,9,2\n", "Max,70,2\n", "z,320,4\n"],
)
def test_an_observation_is_kept(rows, on_top, saved, cells):
    assert len(cells(saved(placed(rows, on_top)))["sales"]) == len(SALES) + rows.count("\n")


@pytest.mark.parametrize("on_top", [False, True])
@pytest.mark.parametrize("label", ["Total", "Total (weighted)"])
def test_a_doubtful_total_needs_the_hint(label, on_top, saved, cells):
    text = placed(f"{label},50,4\n", on_top)
    with pytest.raises(sw.SlopewiseError, match=r"'Total.*totals='drop'"):
        cells(saved(text))
    assert cells(saved(text, totals="drop"))["sales"] == SALES
    assert label in cells(saved(text, totals="keep"))["firm"]


def test_scenarios_are_all_predicted(saved, cells):
    assert cells(saved("case,x\nlow,1\nhigh,9\nmean,5\n"))["x"] == [1, 9, 5]
    assert cells(saved("x\n1\n2\n3\n4\n5\n6\n7\n8\n36\n"))["x"][-1] == 36


def test_a_doubling_series_has_no_total(saved, cells):
    doses = [1, *(2**power for power in range(10))]
    assert cells(saved("dose\n" + "".join(f"{dose}\n" for dose in doses)))["dose"] == doses


def test_subtotals_of_groups_longer_than_a_chunk(saved, cells, small_chunks):
    text = "g,x\n" + "".join(f"{g},1\n{g},3\n" * 500 + f"{g} Total,2000\n" for g in "abc")
    assert cells(saved(text))["x"] == [1, 3] * 1500
