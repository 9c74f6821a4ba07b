# IPA has letters that resemble Latin ones.
# ruff: noqa: RUF001

import unicodedata

import pytest

from vinn_cli.phones import ipa
from vinn_cli.phones.cmudict import PHONES
from vinn_cli.utils.errors import UserError


@pytest.mark.parametrize(
    ("word", "phones"),
    [
        ("θɹiː", "θ ɹ iː"),
        ("/ˈtʃaɪld/", "tʃ aɪ l d"),
        ("[ˈt͡ʃa͡ɪld]", "tʃ aɪ l d"),
        ("'ʧaɪld,", "tʃ aɪ l d"),
        ("nʌt.ʃɛl", "n ʌ t ʃ ɛ l"),
        ("na.ɪv", "n a ɪ v"),
        ("t͡sʰã:ŋ˧˥", "t͡sʰ ãː ŋ ˧˥"),
        ("gçɔʏ̯", "ɡ ç ɔʏ̯"),
        ("<unk>", "<unk>"),
        ("aⁿda", "a ⁿd a"),
        ("ⁿda", "ⁿd a"),
        ("ʰta", "ʰt a"),
        ("áɪ", "áɪ"),
        ("t̠ʃ", "t̠ʃ"),
        ("mɔ⁵⁵", "m ɔ ⁵⁵"),
    ],
)
@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_a_word_is_cut_as_people_type_it(word, phones, form):
    found = ipa.cut(unicodedata.normalize(form, word))
    assert found == unicodedata.normalize("NFC", phones).split()
    assert [ipa.cut(phone) for phone in found] == [[phone] for phone in found]


@pytest.mark.parametrize(
    ("word", "hint"), [("ma55", "tones"), ("k'a", "ejective"), ("\\as", "Praat"), ("w?n", "CSV")]
)
def test_what_is_not_ipa_is_named(word, hint):
    with pytest.raises(UserError, match=hint):
        ipa.cut(word)


def test_our_ipa_is_matched_with_arpabet_both_ways():
    assert ipa.matched(PHONES, list(ipa.OF_ARPABET.values())) == ipa.OF_ARPABET
    back = ipa.matched(ipa.OF_ARPABET.values(), PHONES)
    assert [back[ipa.OF_ARPABET[phone]] for phone in PHONES] == list(PHONES)


def test_a_hooked_schwa_is_er():
    assert ipa.matched(ipa.cut("ə˞"), PHONES) == {"ə˞": "er"}


def test_other_spellings_match_and_y_does_not():
    found = ipa.matched(["y", "j", "ʌ", "ə", "iː", "t͡ʃ", "g", "r", "pʰ", "x"], PHONES)
    assert found == {"j": "y", "ʌ": "ah", "ə": "ah", "iː": "iy", "t͡ʃ": "ch", "g": "g", "r": "r"}
    assert ipa.matched(["y", "uw", "s"], ["y", "j", "u", "ʃ"]) == {"y": "j", "uw": "u"}
    assert ipa.matched(["Y", "UW1"], PHONES) == {"Y": "y", "UW1": "uw"}


def test_letters_are_matched_by_their_spelling_alone():
    assert ipa.matched("hijy|", PHONES) == {"y": "y"}
