"""What becomes of each kind of token."""

# IPA has letters that resemble Latin ones.
# ruff: noqa: RUF001

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vinn_cli.alignment.text.reader import TranscriptReader
from vinn_cli.alignment.transcript import Role
from vinn_cli.phones.cmudict import PHONES
from vinn_cli.utils.errors import UserError

ENGLISH = TranscriptReader(PHONES)


def roles(text, reader=ENGLISH, kind="words"):
    return [(token.text, token.role) for token in reader.read(text, kind).tokens]


def labels(text, reader=ENGLISH, kind="words"):
    tokens = reader.read(text, kind).tokens
    return " ".join(segment.label for token in tokens for segment in token.usual_segments)


def sounds(text, alphabet=PHONES):
    tokens = TranscriptReader(alphabet).read(text, "phones").tokens
    return " ".join(alphabet[output - 1] for token in tokens for output in token.usual_outputs)


@pytest.mark.parametrize(
    "note",
    [
        *("(laughs)", "[both laugh],", "{BR}", "<unk>", "((unclear))", "(0.5)", "*sighs*"),
        *("xxx", "XXX.", "&=coughs", "++noise++", "th-", "Wh--", "abso-"),
    ],
)
def test_a_note_is_one_token_with_no_pronunciation(note):
    assert roles(f"it {note} was") == [("it", Role.WORD), (note, Role.NOTE), ("was", Role.WORD)]
    assert labels(f"it {note} was") == "ih t w aa z"


@pytest.mark.parametrize("name", ["DOCTOR:", "doctor:", "Speaker 1:", "Dr. Zxqy:", "*CHI:", "A:"])
@pytest.mark.parametrize("before", ["", "No.\n", "no\r", "No. "])
def test_a_speakers_name_need_not_have_been_said(name, before):
    *_, last = tokens = ENGLISH.read(f"{before}{name} yes", "words").tokens
    assert [token.text for token in tokens if token.role is Role.OPTIONAL] == name.split()
    assert last.starts_sentence and last.role is Role.WORD


def test_a_colon_inside_a_sentence_follows_an_ordinary_word():
    assert {role for _, role in roles("and then he said this: no")} == {Role.WORD}
    assert all(token.forms for token in ENGLISH.read("I said: no", "words").tokens)


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("‘But isnʼt it’s…’", "but isn't it's"),
        ("yeah...no—yes,so", "yeah no yes so"),
        ("and/or fifty-eight", "and or fifty eight"),
        ("“'em” -- I was-- (", "'em i was"),
    ],
)
def test_punctuation_changes_no_pronunciation(text, plain):
    assert ENGLISH.readings_of(text) == ["words"] and labels(text) == labels(plain)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("1965", "nineteen sixty five"),
        ("1,965", "one thousand nine hundred and sixty five"),
        ("22nd,", "twenty second"),
        ("'60s", "sixties"),
        ("$5", "five dollars"),
        ("3.05%", "three point oh five percent"),
        ("007", "zero zero seven"),
        ("100", "a hundred"),
        ("B52", "b fifty two"),
        ("R&D", "r and d"),
        ("&", "and"),
    ],
)
def test_a_number_or_a_symbol_has_its_spoken_form(text, said):
    (token,) = ENGLISH.read(text, "words").tokens
    assert [word.forms[0][0] for word in ENGLISH.read(said, "words").tokens] in token.forms


@pytest.mark.parametrize("word", ["Cæsar", "café", "Zxqy's", "zxqy-like", "9" * 5000, "日本"])
def test_an_unknown_word_stays_a_word(word):
    assert ENGLISH.readings_of(f"hail {word}") == ["words"]
    assert ENGLISH.read(word, "words").tokens[0][1:3] == ([], Role.UNKNOWN)


def test_letter_case_line_ends_and_unicode_forms_give_the_same_tokens():
    def meaning(text):
        return [token[1:] for token in reader.read(text, "words").tokens]

    reader = TranscriptReader(PHONES, {"Café": [("K", "AE0", "F", "EY1")]})
    text = "Ann: The café's 2nd th- café\nwas [Laughs] shut. Zoë\nBen: xxx no"
    for other in (text.upper(), text.lower(), unicodedata.normalize("NFD", text)):
        for line_end in ("\n", "\r\n", "\r", " \n\n"):
            assert meaning(other.replace("\n", line_end)) == meaning(text)


def test_a_lexicon_gives_all_its_pronunciations_and_its_noises():
    lexicon = {"us": [("AH1", "S")], "US": [("Y", "UW1", "EH1", "S")], "hmpf": [("spn",)]}
    us, noise = TranscriptReader(PHONES, lexicon).read("Us, hmpf", "words").tokens
    assert [" ".join(s.label for s in one) for one in us.forms[0][0]] == ["ah s", "y uw eh s"]
    assert noise.role is Role.NOTE


def test_a_lexicon_in_the_montreal_forced_aligners_phones_keeps_them():
    reader = TranscriptReader(PHONES, {"today": [("tʰ", "ə", "ɾ", "ej")], "<unk>": [("spn",)]})
    (token,) = reader.read("Today", "words").tokens
    assert labels("Today", reader) == "tʰ ə ɾ ej"
    assert [PHONES[output - 1] for output in token.usual_outputs] == ["t", "ah", "d", "ey"]


@pytest.mark.parametrize(
    ("notation", "spelt"), [("typed", "ah b ah v"), ("ipa", "ə b ʌ v"), ("mfa", "AH0 B AH1 V")]
)
def test_stress_shows_only_where_it_is_asked_for(notation, spelt):
    assert labels("above", TranscriptReader(PHONES, None, notation)) == spelt


@pytest.mark.parametrize(
    ("text", "kept", "nearest"),
    [
        ("m a n o", "m a n o", "m ae n ow"),
        ("m aj ʉː ɔj aw ɲ", "m aj ʉː ɔj aw ɲ", "m ay uw oy aw ng"),
        ("ʃ y j", "ʃ y j", "sh iy y"),
        ("ʔu˧˩t͡ɕʰi˧˩", "ʔ u˧˩ t͡ɕʰ i˧˩", "hh uw ch iy"),
        ("t͡ʃa:t͡sgo", "t͡ʃ a: t͡s g o", "ch ae t s g ow"),
        ("[ɹᵻˈzɔːɾ] n_i3", "ɹ ᵻ z ɔː ɾ n i3", "r iy z ao d n iy"),
        ("f ˈaɪɚ sil m æ n t ə", "f aɪɚ m æ n t ə", "f ay er m ae n t ah"),
    ],
)
def test_any_ipa_keeps_its_labels_and_takes_the_nearest_phones(text, kept, nearest):
    assert (labels(text, kind="phones"), sounds(text)) == (kept, nearest)


def test_a_model_in_ipa_lends_its_own_nearest_phones():
    assert sounds("t̪ʰɑd˥ t͡ʃɪ", ["t", "tʰ", "a", "i", "tʃ", "˥"]) == "tʰ a t ˥ tʃ i"


def test_notes_among_phones_are_told_from_phonetic_brackets():
    found = roles("ANN: [ðə kæt] [laughs] {BR} spn sæt", kind="phones")
    assert [text for text, role in found if role is Role.NOTE] == [
        "ANN:",
        "[laughs]",
        "{BR}",
        "spn",
    ]
    assert labels("[pa] [ta]", kind="phones") == "p a t a"


@pytest.mark.parametrize(
    ("text", "readings"),
    [
        ("p i t t s b u r g h", ["phones", "words"]),
        ("ah\nthe fifth man was saved", ["words"]),
        ("hh ah l ow w er l d", ["phones", "words"]),
        ("la kasa es ɡɾande", ["phones"]),
        ("kæt", ["phones"]),
        ("/mana/", ["phones"]),
        ("he says ʃ for it all the time", ["words"]),
    ],
)
def test_a_text_is_words_or_phones(text, readings):
    assert ENGLISH.readings_of(text) == readings


def test_a_model_of_characters_spells_words_and_passes_over_notes():
    reader = TranscriptReader([*"abn|"])
    assert labels("Ann: Ban, [noise] 42 nab", reader) == "b a n | | n a b"
    assert ("42", Role.UNKNOWN) in roles("Ban 42", reader)


@given(
    st.text("ab1 0.,:-'/&$([{<>}])*\n_ʃæːˈ˥t͡", max_size=20) | st.text(max_size=8),
    st.sampled_from(["words", "phones"]),
)
def test_any_text_gives_tokens_or_a_clear_error(text, kind):
    try:
        tokens = ENGLISH.read(text, kind).tokens
    except UserError as error:
        assert any(cause in str(error) for cause in ("transcription", "phone"))
    else:
        assert all(token.usual_outputs or token.role is not Role.WORD for token in tokens)
