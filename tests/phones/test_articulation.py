from ipatok.ipa import chart
from soundvectors import clts_features

from vinn_cli.phones import articulation, cmudict


def test_every_letter_of_the_chart_is_described_in_terms_that_give_features():
    descriptions = articulation._descriptions()
    assert descriptions.keys() == chart.consonants | chart.vowels
    unknown = {
        letter for letter, terms in descriptions.items() if set(terms.split()) - set(clts_features)
    }
    assert unknown == {"\N{LATIN SMALL LETTER HENG WITH HOOK}"}  # it is described by two others


def test_a_vowel_is_nearest_to_a_vowel_and_a_stop_to_a_stop():
    inventory = articulation.Inventory("iuapbtdkgsmnl")
    assert all(inventory.nearest(vowel)[0] in "iua" for vowel in chart.vowels)
    assert [inventory.nearest(stop) for stop in "qɢʈɓ"] == [["k"], ["g"], ["t"], ["b"]]


def test_the_dictionary_gives_stress_only_where_it_is_asked_for():
    assert cmudict.with_stress("Above") == [("ah0", "b", "ah1", "v")]
    assert cmudict.pronunciations("Above") == [("ah", "b", "ah", "v")]
