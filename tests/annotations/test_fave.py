from pathlib import Path

import pytest

from vinn_cli.annotations.fave import table_in
from vinn_cli.annotations.tiers import Label, Tier
from vinn_cli.utils.errors import UserError

TIERS = [
    Tier("Ann", [Label(0.5, 2, 'Well, "no'), Label(4, 5, "1965")], "Ann"),
    Tier("Ben", [Label(2, 3.25, "Yes")], "Ben"),
]


@pytest.mark.parametrize(
    "text",
    [
        'A\tAnn\t0.5\t2\tWell, "no\nB\tBen\t2\t3.25\tYes\nA\tAnn\t4\t5\t1965\n',
        'Speaker\tStart\tEnd\tText\r\nAnn\t0.5\t2\tWell, "no\r\n\t\t\t\r\nBen\t2\t3.25\tYes\t\r\n'
        "Ann\t4\t5\t1965",
        'Ann,0.5,2,"Well, ""no"\rBen,2,3.25,Yes\rAnn,4,5,1965\rBen,5,6,',
        'who\tfrom\tto\ttext\tnote\nAnn\t5e-1\t0:02\tWell, "no\tloud\nBen\t0:00:02\t3.25\tYes\n'
        "Ann\t4\t5\t1965\tchecked",
        '1;Ann;4;5;1965\n1;Ann;0,5;2;"Well, ""no"\n2;Ben;2;3,25;Yes',
    ],
)
def test_a_table_is_read_however_it_was_saved(text):
    assert table_in(text, Path("a.txt")).tiers == TIERS


@pytest.mark.parametrize("text", ["", "Ready?\nCount, 1, 2, and go", "Ann:\tone\nBen:\t2\t3"])
def test_prose_is_no_table(text):
    assert table_in(text, Path("a.txt")) is None


@pytest.mark.parametrize("row", ["Ben\ttwo\t3\tYes", "Ben\t3\t2\tYes", "Yes"])
def test_a_bad_row_is_named(row):
    with pytest.raises(UserError, match=r"a\.txt, line 2"):
        table_in(f"Ann\t0\t2\tNo\n{row}\nAnn\t4\t5\tNo", Path("a.txt"))
