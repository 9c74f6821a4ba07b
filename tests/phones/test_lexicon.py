"""A lexicon gives the phones that were written, or names the line that it cannot read."""

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vinn_cli.config.data import TextCorpusConfig
from vinn_cli.data.corpus import Corpus, Utterance
from vinn_cli.data.labels import labelled
from vinn_cli.phones.lexicon import read_lexicon
from vinn_cli.utils.errors import UserError


def phones_of(tmp_path, lexicon, text):
    (tmp_path / "lexicon").write_text(lexicon)
    corpus = Corpus("", [Utterance("", Path(), "", tuple(text.split()), "train")])
    return " ".join(
        labelled(
            corpus, TextCorpusConfig(units="phones", splits_from=None, lexicon=tmp_path / "lexicon")
        )
        .utterances[0]
        .phones
    )


@pytest.mark.parametrize(
    "text",
    [
        b"ONE W AH1 N\nONE HH W AH1 N\n",
        b";;; # CMUdict\nD\xc9J\xc0  D EY2 JH AA1\nONE  W AH1 N\nONE(1)  HH W AH1 N\n",
        b'"QUOTE  K W OW1 T\n,COMMA  K AA1 M AH0\nB  B IY1\nOW  OW1\nONE  W AH1 N\n',
        b"one W AH1 N # number\none(2) HH W AH1 N\n",
        b"one\t0.2\tHH W AH1 N\none\t1\tW AH1 N\n",
        b"one\t0,3\tHH W AH1 N\none\t0,7\tW AH1 N\n",
        b"one 1.0 0.1 1.2 0.9 W AH1 N\n",
        b"a\tEY\nb\tB IY\none\t0.99\t0.2\t1.1\t0.9\tW AH1 N\n",
        b"one more time\tW AH N M AO R\none\tW AH1 N\n",
        b'one\t"W AH1 N"\n[noise]\t[noise]\n',
        b"one\tW\tAH1\tN\t\n",
        b'word,phones\r\n"One","W AH1 N"\r\n',
        b"My lexicon\n\nWord; Phones\nOne; 0,5; W AH1 N\nTwo; T UW1\n",
    ],
)
def test_each_kind_of_lexicon(tmp_path, text):
    (tmp_path / "lexicon").write_bytes(text)
    corpus = Corpus("", [Utterance("", Path(), "", ("one",), "train")])
    (utterance,) = labelled(
        corpus, TextCorpusConfig(units="phones", splits_from=None, lexicon=tmp_path / "lexicon")
    ).utterances
    assert utterance.phones == ("w", "ah", "n")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("YES  [YES]  y eh s", "[YES] cannot be a phone"),
        ("yes\t/j ɛ s/", "/j cannot be a phone"),
        ('YES "Y EH1 S" x', 'S" cannot be a phone'),
        ("YES YES Y EH1 S", "YES cannot be a phone"),
        ("YES Y EH1 S 1200", "1200 cannot be a phone"),
        ("YES 0.5 0.5 Y EH1 S", "none, one or four probabilities"),
        ("YES\tY EH1 S\tintj", "'intj' is in a column apart"),
        ("YES,Y EH1 S,intj\nGO,G OW1,verb", "'intj' is in a column apart"),
    ],
)
def test_what_cannot_be_a_phone_is_refused_by_its_line(tmp_path, line, cause):
    with pytest.raises(UserError, match=f"line 2: .*{re.escape(cause)}"):
        phones_of(tmp_path, f"NO N OW1\n{line}\n", "no")


def test_one_lexicon_has_one_phone_set(tmp_path):
    lexicon = "YES Y EH1 S\nNO N OW1\n<unk> OOV\n"
    assert phones_of(tmp_path, lexicon, "YES ZEBRA") == "y eh s oov"
    assert phones_of(tmp_path, lexicon + "THE DH AX\n", "YES") == "Y EH1 S"
    many = "".join(f"WORD{number} W ER1 D\n" for number in range(99))
    assert phones_of(tmp_path, lexicon + many + "THE DH AX\n", "YES") == "y eh s"


@pytest.mark.parametrize(
    "title", ["Lexicon of English, 2020", "word\tphones", "Notes\n\nWord Sounds"]
)
def test_a_title_is_passed_over(tmp_path, title):
    (tmp_path / "lexicon").write_text(f"{title}\nyes\ty eh s\nno\tn ow\n")
    assert read_lexicon(tmp_path / "lexicon") == {"yes": ("y", "eh", "s"), "no": ("n", "ow")}


def test_swapped_columns_are_named(tmp_path):
    with pytest.raises(UserError, match="phones first and its words last"):
        phones_of(tmp_path, "y eh s\tyes\nn eh v er\tnever\ng ow\tgo\n", "yes")


def test_turkish_capitals(tmp_path):
    lexicon = "iki\ti k i\n\u0131l\u0131k\t\u026f l \u026f k\nit\tx\n"
    assert phones_of(tmp_path, lexicon, "İki ILIK IT") == "i k i \u026f l \u026f k x"


FORMS = [
    "{word} {phones}",
    "{word}\t{phones}",
    "{word}(2)  {phones} # a note",
    "{word} 0.5 {phones}",
    "{word}\t0,5\t{phones}",
    "{word}\t1\t0.2\t1.1\t0.9\t{phones}",
    '{word}\t"{phones}"',
    "{word} again\tq q\n{word}\t{phones}",
    "{word} [{word}] {phones}",
    "{word} {word} {phones}",
    "{word}\t/{phones}/",
    "{word}\t{phones}\tnoun",
    "{word} {phones} 12",
    '{word} "{phones}"',
]
CSV_FORMS = [
    "{word},{phones}",
    '"{word}","{phones}"',
    "{word},0.5,{phones}",
    "{word},{phones},noun",
]
pronunciations = st.lists(
    st.sampled_from(["AH1", "B", "t\u0283", "k'", "r\\", "{", "a1"]), min_size=2, max_size=4
)


@given(st.data(), st.sampled_from([FORMS[:8], FORMS, CSV_FORMS]))
@settings(max_examples=400)
def test_mixed_forms_give_what_was_written_or_a_refusal(tmp_path, data, forms):
    words = st.sampled_from(["yes", "NEW", "it's", "naïve", "3-D", "go"])
    written = data.draw(st.dictionaries(words, pronunciations.map(tuple), min_size=1))
    lines = [
        data.draw(st.sampled_from(forms)).format(word=word, phones=" ".join(phones))
        for word, phones in written.items()
    ]
    (tmp_path / "lexicon").write_text("\n".join(lines))
    try:
        found = read_lexicon(tmp_path / "lexicon")
    except UserError as error:
        assert re.search(r"line \d+: ", str(error)) and forms != FORMS[:8]
    else:
        assert {word: found[word] for word in found if " " not in word} == written
