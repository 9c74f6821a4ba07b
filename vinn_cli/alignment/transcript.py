"""A transcript as the search takes it: tokens, and the phones that each may stand for."""

import enum
from collections.abc import Iterable
from typing import NamedTuple


class Segment(NamedTuple):
    """One phone of a transcript."""

    label: str  # as the output spells it
    outputs: tuple[int, ...]  # the model's, of which a diphthong or an affricate may need two


Pronunciation = tuple[Segment, ...]
# One way to say a token, as the pronunciations of each of its words. "1965" has several words.
SpokenForm = list[list[Pronunciation]]


class Role(enum.Enum):
    WORD = enum.auto()  # it was said in one of its forms
    UNKNOWN = enum.auto()  # it was said in one of its forms if any fits, or else as any phones
    OPTIONAL = enum.auto()  # it was said in one of its forms or not at all, like a speaker's name
    NOTE = enum.auto()  # it stands for any sound, or for none


class Token(NamedTuple):
    text: str  # empty where single phones were given
    forms: list[SpokenForm]
    role: Role = Role.WORD
    starts_sentence: bool = False

    @property
    def usual_segments(self) -> list[Segment]:
        """The phones of its first pronunciation, if it must have been said."""
        if not self.forms or self.role is Role.OPTIONAL:
            return []
        return [segment for pronunciations in self.forms[0] for segment in pronunciations[0]]

    @property
    def usual_outputs(self) -> list[int]:
        return [output for segment in self.usual_segments for output in segment.outputs]

    @property
    def fewest_frames(self) -> int:
        return 1 if self.role is Role.UNKNOWN else len(self.usual_outputs)


class Transcript(NamedTuple):
    tokens: list[Token]
    names: list[str]  # how the output spells each of the model's phones, where none was typed


def single_phones(segments: Iterable[Segment], starts_sentence: bool) -> list[Token]:
    """Return a token for each of some phones that belong to no word."""
    return [
        Token("", [[[(segment,)]]], Role.WORD, starts_sentence and not place)
        for place, segment in enumerate(segments)
    ]
