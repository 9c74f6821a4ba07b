"""`data.map`: a table from phones to phones. Each line is a phone, and then what it becomes."""

import logging
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from vinn_cli.phones.ipa import is_arpabet, matched
from vinn_cli.phones.spelling import appearance_key, visible
from vinn_cli.utils.errors import UserError
from vinn_cli.utils.text_files import read_lines

log = logging.getLogger(__name__)

PhoneMap = dict[str, tuple[str, ...]]  # a phone may become none, one or several

_SEPARATOR = re.compile(r"[\t,;]|\s(?:-+>|=>?|→)(?=\s|$)")


class PhoneTable:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lines = [
            (number, cells)
            for number, line in enumerate(read_lines(path), start=1)
            if any(cells := _cells(visible(line))) and not re.match(r"\s*#\s+\S+\s", line)
        ]

    def for_phones(self, phones: Collection[str]) -> PhoneMap:
        """Return the table's entries for these phones, in their spelling. A header matches none."""
        by_look = {appearance_key(phone): phone for phone in phones}
        by_any_case = {look.lower(): phone for look, phone in by_look.items()}
        # Capitals may be other phones, as in X-SAMPA; so case is ignored for all lines or none.
        minds_case = any(appearance_key(cells[0]) in by_look for _, cells in self._lines)
        has_one_case = all(look == look.lower() for look in by_look)

        def spelt(phone: str) -> str:
            if minds_case:
                return by_look.get(appearance_key(phone), phone)
            return by_any_case.get(appearance_key(phone).lower(), phone)

        found: PhoneMap = {}
        for number, (first, *others) in self._lines:
            place = f"data.map: {self._path}, line {number}"
            if (phone := spelt(first)) not in phones:
                if first.lower() in ("to", "target") and any(others):
                    raise UserError(f"{place}: put the column {first} second, after the phone")
                if has_one_case and len(first) > 1 and first.lower() in phones:
                    raise UserError(f"{place}: {first} is no phone here, but {first.lower()} is")
                continue
            if any(others[1:]):
                raise UserError(f"{place} has more than two columns; keep the one that you want")
            becomes = tuple(map(spelt, "".join(others).split()))
            if found.setdefault(phone, becomes) != becomes:
                raise UserError(f"{place} maps {phone} a second time, to something else")
        if not found:
            raise UserError(
                f"data.map: no line of {self._path} begins with a phone of the corpus or the model"
            )
        log.info("data.map gives %d of the %d phones", len(found), len(phones))
        return {phone: becomes for phone, becomes in found.items() if becomes != (phone,)}


def phone_maps(
    said: Collection[str], alphabet: Sequence[str], table: PhoneTable | None
) -> tuple[PhoneMap, PhoneMap]:
    """Return two maps, which bring references and hypotheses into one phone set.

    The first says what each reference phone in `said` becomes. The second holds the table's
    changes, and any of the model's phones that are merged.
    """
    lines = table.for_phones({*said, *alphabet}) if table else {}
    labels = {phone for label in said for phone in lines.get(label, (label,))}
    spelling = matched(labels, alphabet)
    becomes = {}
    for label in said:
        phones = [spelling.get(phone, phone) for phone in lines.get(label, (label,))]
        is_done = label in lines
        becomes[label] = tuple(phones) if is_done else lines.get(phones[0], tuple(phones))
    # Where the model tells apart two vowels that the corpus's ARPAbet does not, either is right.
    coarser = matched(alphabet, sorted(labels)) if is_arpabet(labels) else {}
    merged = {own: (spelling[label],) for own, label in coarser.items() if spelling[label] != own}
    return becomes, merged | lines


def _cells(line: str) -> list[str]:
    cells = _SEPARATOR.split(line.strip(" \n"))
    if len(cells) == 1:
        cells = line.split(maxsplit=1)
    return [re.sub(r'^"(.*)"$', r"\1", cell.strip()) for cell in cells]
