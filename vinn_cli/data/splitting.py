"""Assigning utterances to splits. Nothing that a model has trained on is ever held out."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence

from vinn_cli.audio.seen_audio import EARLIER, AudioFingerprint, HeldOutBy, SeenAudio
from vinn_cli.data.corpus import Utterance, shuffled
from vinn_cli.utils.errors import UserError

log = logging.getLogger(__name__)

_HELD_OUT_SHARE = 0.1
# With fewer, a held-out transcription would be a word whose phones training may never see.
_LEAST_TRANSCRIPTIONS = 100

_Fingerprinted = Sequence[tuple[Utterance, AudioFingerprint]]


def splits_of(
    fingerprinted: _Fingerprinted, earlier: SeenAudio, trains_on_valid: bool
) -> tuple[list[str | None], HeldOutBy | None]:
    """Return each utterance's split, and the unit by which any missing split was held out.

    The split is None for an utterance that is left out.
    """
    splits = [utterance.split for utterance, _ in fingerprinted]
    if "train" not in splits:
        raise UserError("the corpus has no utterance in the train split: it is for `vinn evaluate`")
    held_out = ["test"] if trains_on_valid else ["test", "valid"]
    held_out_by = None
    if missing := [split for split in ("test", "valid") if split not in splits]:
        train = [pair for pair in fingerprinted if pair[0].split == "train"]
        held_out_by, made = _made_splits(train, missing, earlier, held_out)
        chosen = iter(made)
        splits = [next(chosen) if split == "train" else split for split in splits]
    unseen = _without_seen(fingerprinted, splits, earlier, held_out)
    return _without_shared(fingerprinted, unseen), held_out_by


def hold_out(units: Iterable[str], splits: Sequence[str]) -> dict[str, str]:
    """Assign a tenth of the units, such as speakers, to each split, in the same way each time."""
    order = shuffled(units)
    count = _share_of(order)
    return {unit: splits[i // count] for i, unit in enumerate(order[: count * len(splits)])}


def _share_of(units: Sequence[str]) -> int:
    return max(1, round(_HELD_OUT_SHARE * len(units)))


def _made_splits(
    train: _Fingerprinted, missing: list[str], earlier: SeenAudio, held_out: list[str]
) -> tuple[HeldOutBy, list[str]]:
    earlier_splits = [earlier.splits_with(fingerprint) for _, fingerprint in train]
    kind, units = _units(train, len(missing), is_known=any(earlier_splits))
    was_in: dict[str, set[str]] = defaultdict(set)
    for unit, splits in zip(units, earlier_splits, strict=True):
        if unit:  # a row that names no speaker stays in the training set
            was_in[unit] |= splits
    if len(was_in) <= len(missing):
        raise UserError(
            f"too little to hold out a {' and a '.join(missing)} set: "
            f"the training set has {len(was_in)} distinct {kind}(s)"
        )
    if kind != "speaker":
        log.warning(
            "too few known speakers, so the %s set is held out by %s, and shares voices with "
            "training",
            " and the ".join(missing),
            kind,
        )
    if any(earlier_splits):
        moved = _held_out_again(was_in, missing, held_out, kind)
    else:
        moved = hold_out(was_in, missing)
    return kind, [moved.get(unit, "train") for unit in units]


def _units(
    train: _Fingerprinted, splits_to_make: int, is_known: bool
) -> tuple[HeldOutBy, list[str]]:
    """Return the kind of unit that is held out together, and each utterance's unit."""
    speakers = [utterance.speaker for utterance, _ in train]
    if len({*speakers} - {""}) > splits_to_make:
        return "speaker", speakers
    transcriptions = [" ".join(utterance.phones) for utterance, _ in train]
    distinct = len({*transcriptions})
    if is_known or (distinct < _LEAST_TRANSCRIPTIONS and 2 * distinct <= len(train)):
        return "recording", [fingerprint.samples for _, fingerprint in train]
    return "transcription", transcriptions


def _held_out_again(
    was_in: dict[str, set[str]], missing: list[str], held_out: list[str], kind: str
) -> dict[str, str]:
    """Hold out what an earlier run held out. A split that gets none of that takes other units."""
    order, moved = shuffled(was_in), dict[str, str]()
    unseen = [unit for unit in order if EARLIER["train"] not in was_in[unit]]
    for split in missing:
        moved |= {u: split for u in unseen if EARLIER[split] in was_in[u] and u not in moved}
    for split in missing:
        if split not in moved.values():
            free = [unit for unit in (unseen if split in held_out else order) if unit not in moved]
            if not free:
                raise UserError(
                    f"no {kind} is left for a {split} set: the model that this run starts from has "
                    f"trained on {len(order) - len(unseen)} of these {len(order)}. Add {kind}s "
                    "that it has not seen in training, such as those that it held out"
                )
            moved |= dict.fromkeys(free[: _share_of(order)], split)
    if len(moved) == len(order):
        raise UserError(f"every {kind} was held out by the earlier run, so none is left to train")
    return moved


def _without_seen(
    fingerprinted: _Fingerprinted, splits: list[str], earlier: SeenAudio, held_out: list[str]
) -> list[str | None]:
    left: list[str | None] = [
        None if split in held_out and earlier.has_trained_on(fingerprint) else split
        for (_, fingerprint), split in zip(fingerprinted, splits, strict=True)
    ]
    _count_left_out(
        fingerprinted, splits, left, "the model that this run starts from has trained on"
    )
    return left


def _without_shared(fingerprinted: _Fingerprinted, splits: list[str | None]) -> list[str | None]:
    """Leave speech that is in two splits only in the test set, or else the validation set."""
    pairs = [
        (split, fingerprint) for (_, fingerprint), split in zip(fingerprinted, splits, strict=True)
    ]
    held_out = SeenAudio(
        (split, fingerprint) for split, fingerprint in pairs if split in ("valid", "test")
    )
    yields_to = {"train": {"valid", "test"}, "valid": {"test"}}
    left = [
        None if held_out.splits_with(fingerprint) & yields_to.get(split or "", set()) else split
        for split, fingerprint in pairs
    ]
    _count_left_out(fingerprinted, splits, left, "share audio with a held-out set")
    return left


def _count_left_out(
    fingerprinted: _Fingerprinted,
    before: Sequence[str | None],
    after: Sequence[str | None],
    reason: str,
) -> None:
    lost = defaultdict(list)
    for (utterance, _), old, new in zip(fingerprinted, before, after, strict=True):
        if old != new:
            lost[old].append(utterance)
    for split, utterances in lost.items():
        which = f"{len(utterances)} {split} utterance(s) that {reason}"
        if split not in after:
            raise UserError(f"the {split} set is only {which}, such as {utterances[0].source}")
        log.warning("left out %s, such as %s", which, utterances[0].source)
