"""Matching the phones that a user wrote with those of a model, and spelling them for the output."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import Literal

from vinn_cli.alignment.transcript import Pronunciation, Segment
from vinn_cli.phones import ipa
from vinn_cli.phones.articulation import Inventory
from vinn_cli.phones.lexicon import ARPABET
from vinn_cli.phones.spelling import spelt_as
from vinn_cli.utils.errors import UserError, some_of

# How the output spells phones: as they were typed, in IPA, or as the Montreal Forced Aligner does.
Notation = Literal["typed", "ipa", "mfa"]

_STRESS_AND_SYLLABLES = re.compile("[ˈˌ.]")


class PhoneMatcher:
    """Matches phones, and keeps a record of those that the model lacks.

    Attributes:
        substitutions: The model's phones that stand in for each phone that it lacks.
    """

    def __init__(self, alphabet: Sequence[str], notation: Notation = "typed") -> None:
        self._alphabet, self._notation = list(alphabet), notation
        self._is_arpabet = ipa.is_arpabet(alphabet)
        self._sounds = ipa.in_arpabet(alphabet)
        self._by_sound = {sound: phone for phone, sound in reversed(self._sounds.items())}
        self._from_ipa: dict[str, list[str]] = {}
        self.substitutions: dict[str, list[str]] = {}

    def is_ipa(self, labels: Collection[str]) -> bool:
        """Return whether these are IPA, and are neither ARPAbet nor just the model's own labels."""
        if ipa.has_ipa("".join(labels)):
            return True
        if ipa.has_ipa("".join(self._alphabet)):
            return not ipa.is_arpabet(labels)
        is_arpabet = ipa.is_arpabet(labels) or all(map(ARPABET.fullmatch, labels))
        return not (is_arpabet or set(labels) <= set(self._alphabet))

    def names(self, is_ipa: bool) -> list[str]:
        """Return the output's spelling of each of the model's phones, for a text in this script."""
        return [self._respelt(phone, phone, to_ipa=is_ipa) for phone in self._alphabet]

    def pronunciation(
        self, labels: Iterable[str], is_ipa: bool, keeps_labels: bool
    ) -> Pronunciation:
        """Return the labels as segments, or raise if one is not a phone.

        A tone or a mark that the model lacks becomes part of the label before it.
        """
        segments: list[Segment] = []
        lacking = []
        for label in labels:
            phones = self._of_ipa(label) if is_ipa else self._of_arpabet(label)
            if phones:
                segments += self._segments(label, phones, is_ipa, keeps_labels)
            elif not (is_ipa and ipa.is_only_marks(label)):
                lacking.append(label)
            elif segments and self._notation != "mfa":
                segments[-1] = segments[-1]._replace(label=segments[-1].label + label)
        if lacking:
            names, own = some_of(sorted(set(lacking))), " ".join(self._alphabet[:60])
            raise UserError(f"the model lacks the phone(s) {names}; it has {own}")
        return tuple(segments)

    def _segments(
        self, label: str, phones: list[str], is_ipa: bool, keeps_label: bool
    ) -> list[Segment]:
        outputs = tuple(self._alphabet.index(phone) + 1 for phone in phones)
        if self._notation == "mfa":
            pairs = zip(phones, outputs, strict=True)
            return [Segment(self._respelt(phone, label), (output,)) for phone, output in pairs]
        is_kept = is_ipa or len(phones) > 1 or (keeps_label and self._notation == "typed")
        return [Segment(label if is_kept else self._respelt(phones[0], label), outputs)]

    def _respelt(self, phone: str, label: str, to_ipa: bool = False) -> str:
        """Return the output's spelling of a phone of the model. `label` may give its stress."""
        if not (self._is_arpabet and (sound := self._sounds.get(phone))):
            return phone
        stress = label[-1] if label[-1] in "012" else "0"
        if self._notation == "mfa":
            return sound.upper() + (stress if sound[0] in "aeiou" else "")
        if self._notation == "ipa" or to_ipa:
            return "ʌ" if sound == "ah" and stress != "0" else ipa.OF_ARPABET[sound]
        return phone

    def _of_arpabet(self, label: str) -> list[str]:
        sound = label.lower().rstrip("012")
        for own in (spelt_as([label], self._alphabet)[label], self._by_sound.get(sound)):
            if own and own in self._alphabet:
                return [own]
        is_translatable = sound in ipa.OF_ARPABET and not self._is_arpabet
        return self._of_ipa(ipa.OF_ARPABET[sound]) if is_translatable else []

    def _of_ipa(self, label: str) -> list[str]:
        if label not in self._from_ipa:
            self._from_ipa[label] = self._same_as(label) or self._nearest_to(label)
        return self._from_ipa[label]

    def _same_as(self, label: str) -> list[str]:
        plain = _STRESS_AND_SYLLABLES.sub("", label) or label
        if self._is_arpabet:
            own = self._by_sound.get(ipa.in_arpabet([plain]).get(plain, ""))
            return [own] if own else []
        spellings = spelt_as([label, plain, ipa.tidy(plain)], self._alphabet).values()
        return [own for own in spellings if own in self._alphabet][:1]

    def _nearest_to(self, label: str) -> list[str]:
        phones = [self._in_ipa[one] for one in self._inventory.nearest(label)]
        if phones:
            self.substitutions[label] = phones
        return phones

    @cached_property
    def _in_ipa(self) -> dict[str, str]:
        """The model's phone for each of its spellings in IPA. The usual spellings come first."""
        if not self._is_arpabet:
            return {phone: phone for phone in self._alphabet}
        pairs = sorted(self._by_sound.items())
        usual = {ipa.OF_ARPABET[sound]: phone for sound, phone in pairs}
        return usual | {
            spelling: phone
            for sound, phone in pairs
            for spelling in ipa.SPELLINGS_OF_ARPABET[sound]
        }

    @cached_property
    def _inventory(self) -> Inventory:
        return Inventory(self._in_ipa)
