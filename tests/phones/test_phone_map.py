import pytest

from vinn_cli.phones.phone_map import PhoneTable
from vinn_cli.utils.errors import UserError

PHONES = {"aa", "ao", "el", "ah", "l", "q", "zh"}


def mapped(text, tmp_path, phones=PHONES, encoding="utf-8"):
    (tmp_path / "map").write_bytes(text.encode(encoding))
    return PhoneTable(tmp_path / "map").for_phones(phones)


@pytest.mark.parametrize(
    "text",
    [
        "ao\taa\nel\tah l\nq\t\n",
        "ao aa\nel  ah l\nq\naa aa",
        "My table\n\nfrom,to\r\nao,aa\r\nel,ah l\r\n,\r\nq,\r\n",
        '"ao";"aa";\n"el";"ah l";\n"q";"";\n',
        "# to fold the vowels\nao -> aa\nel -> ah l\nq ->\n",
        "AO\tAA\nEL\tAH L\nQ\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_each_form_gives_the_same_table(text, encoding, tmp_path):
    assert mapped(text, tmp_path, encoding=encoding) == {"ao": ("aa",), "el": ("ah", "l"), "q": ()}


def test_capitals_that_are_other_phones_stay(tmp_path):
    assert mapped("S s\nZ z", tmp_path, {"s", "S", "z"}) == {"S": ("s",)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ao\tao\taa", "line 1 has more than two columns"),
        ("ao aa\nao ah", "line 2 maps ao a second time"),
        ("To,From\naa,ao", "put the column To second"),
        ("x y", "no line of"),
        ("ao aa\nZH SH", "line 2: ZH is no phone here, but zh is"),
    ],
)
def test_what_is_ambiguous_is_refused(text, message, tmp_path):
    with pytest.raises(UserError, match=message):
        mapped(text, tmp_path)
