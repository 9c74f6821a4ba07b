"""TIMIT's standard speakers and phone folding."""

from dataclasses import replace

from vinn_cli.data.corpus import Utterance, shuffled

TRAIN_SPEAKERS = 462
SENTENCES_EACH = 8  # without the two SA sentences, which every speaker reads
GRAVES_VALID = 184

CORE_TEST = frozenset(
    """fdhc0 felc0 fjlm0 fmgd0 fmld0 fnlp0 fpas0 fpkt0 mbpm0 mcmj0 mdab0 mgrt0 mjdh0 mjln0 mjmp0
    mklt0 mlll0 mlnt0 mnjm0 mpam0 mtas1 mtls0 mwbt0 mwew0""".split()  # noqa: SIM905
)

KALDI_DEVELOPMENT = frozenset(
    """fadg0 faks0 fcal1 fcmh0 fdac1 fdms0 fdrw0 fedw0 fgjd0 fjem0 fjmg0 fjsj0 fkms0 fmah0 fmml0
    fnmr0 frew0 fsem0 majc0 mbdg0 mbns0 mbwm0 mcsh0 mdlf0 mdls0 mdvc0 mers0 mgjf0 mglb0 mgwt0 mjar0
    mjfc0 mjsw0 mmdb1 mmdm2 mmjr0 mmwh0 mpdf0 mrcs0 mreb0 mrjm4 mrjr0 mroa0 mrtk0 mrws1 mtaa0 mtdt0
    mteb0 mthc0 mwjg0""".split()  # noqa: SIM905
)

PHONES = tuple(
    """aa ae ah aw ay b ch d dh dx eh er ey f g hh ih iy jh k l m n ng ow oy p r s sh sil t th uh
    uw v w y z""".split()  # noqa: SIM905
)

_FOLDED_INTO = {
    "aa": "ao",
    "ah": "ax ax-h",
    "er": "axr",
    "hh": "hv",
    "ih": "ix",
    "l": "el",
    "m": "em",
    "n": "en nx",
    "ng": "eng",
    "sh": "zh",
    "sil": "bcl dcl gcl pcl tcl kcl h# pau epi",
    "uw": "ux",
}

# This maps each of the 61 labels to one of the 39, except the glottal stop, which is deleted.
FOLDING: dict[str, str | None] = {
    **{phone: phone for phone in PHONES},
    **{label: phone for phone, labels in _FOLDED_INTO.items() for label in labels.split()},
    "q": None,
}


def with_graves_validation(utterances: list[Utterance]) -> list[Utterance]:
    """Hold out training utterances for validation, as the paper does.

    The validation speakers are therefore seen in training.
    """
    valid = set(shuffled(u.id for u in utterances if u.split == "train")[:GRAVES_VALID])
    return [replace(u, split="valid") if u.id in valid else u for u in utterances]
