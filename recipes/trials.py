"""The trials and searches that recipes/tune.py runs, on filterbanks and on Whisper's encoder."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from vinn_cli.compose.words import expand
from vinn_cli.config.base import Flat

ROWS = LIKELIHOOD, NOISE = "maximum_likelihood", "adaptive_weight_noise"


class Search(NamedTuple):
    """A search over one key, in three trials.

    It tries the first value, and then that value times the factor. If the step lowered the error,
    it takes another. Otherwise it steps the other way from the first value.
    """

    corpus: str
    row: str
    key: str
    first: float
    factor: float
    network: str = ""  # overrides, if the network is not the protocol's default

    def value(self, steps: int) -> str:
        return f"{self.first * self.factor**steps:.3g}"

    def errors(self, error_of: Callable[[str], float]) -> dict[str, float]:
        """Return each value's error, in the order tried."""
        first, second = self.value(0), self.value(1)
        errors = {value: error_of(value) for value in (first, second)}
        third = self.value(2 if errors[second] < errors[first] else -1)
        return errors | {third: error_of(third)}


class FilterbankTrial(NamedTuple):
    """A line of results/modern-tuning.csv: overrides of protocol=modern."""

    trial: str

    @property
    def corpus(self) -> str:
        return str(self.overrides()["data"])

    def overrides(self) -> Flat:
        (values,) = expand(self.trial.split())
        return {"protocol": "modern", "decoding.lm_beside": False} | values


class EncoderTrial(NamedTuple):
    """A line of results/whisper-tuning.csv: a change to the starting values, on a short corpus."""

    corpus: str
    row: str
    change: str

    def overrides(self) -> Flat:
        start = f"{START} {START_OF_NOISE}" if self.row == NOISE else START
        epochs = f"trainer.schedule_epochs={EPOCHS[self.corpus]}"
        (values,) = expand(f"{start} {epochs} row={self.row} {self.change}".split())
        return values


Trial = FilterbankTrial | EncoderTrial


class Study(NamedTuple):
    """The fixed trials and the searches whose errors one CSV file records."""

    output: Path
    runs_dir: Path
    trial_type: Callable[..., Trial]
    trials: Sequence[Trial]
    searches: Sequence[Search]
    trial_of: Callable[[Search, str], Trial]  # the trial of one of a search's values
    least_gain: float  # in points; a search keeps its first value unless another gains more
    in_parallel: bool


# On filterbanks.

ON_THREE_LAYERS = "model.layers=3 model.size=128"
ON_FOUR_LAYERS = "model.layers=4 model.size=112"
# These chose what all rows share: the learning rate, frame stacking, masking, and then the depth.
SHARED_TRIALS = [
    *(
        f"data=minilibri row={NOISE} {values} {ON_THREE_LAYERS}"
        for values in (
            # Short schedules of about equal cost.
            "seed=10 trainer.schedule_epochs=12 features.stack=3 optimizer.lr=0.0015",
            "seed=10 trainer.schedule_epochs=12 features.stack=3 optimizer.lr=0.003",
            "seed=10 trainer.schedule_epochs=16 features.stack=4 optimizer.lr=0.003",
            # The whole schedule ranks these values differently, so every later trial uses it.
            "seed=0 features.stack=4 optimizer.lr=0.003",
            "seed=0 features.stack=4 optimizer.lr=0.0015",
            "seed=0 features.stack=3 optimizer.lr=0.0015",
            # About twice as much is masked.
            "seed=0 augment.frequency_mask_share=0.25 augment.time_masks_per_second=2",
        )
    ),
    # Deeper networks, of about as many weights.
    f"data=minilibri row={NOISE} seed=0 model.layers=5 model.size=96",
    *(
        f"data={corpus} row={NOISE} seed=0 {ON_FOUR_LAYERS}"
        for corpus in ("minilibri", "prompts", "an4")
    ),
    # On the small corpora one seed cannot tell the depths apart.
    *(
        f"data={corpus} row={NOISE} seed={seed} {network}"
        for corpus in ("prompts", "an4")
        for seed in (1, 2)
        for network in (ON_THREE_LAYERS, ON_FOUR_LAYERS)
    ),
]
# These check values that were chosen elsewhere.
FURTHER_TRIALS = [
    # IVON on a corpus whose batch would be 3: a larger batch, or a lower learning rate.
    *(
        f"data=prompts row=later/ivon seed=0 trainer.batch_size={batch} optimizer.lr={rate}"
        for batch, rate in ((3, 0.08), (3, 0.04), (3, 0.02), (8, 0.08))
    ),
    "data=an4 row=later/ivon seed=0 optimizer.lr=0.08",
    # On seed 0, maximum likelihood did better at half the default batch size.
    *(
        f"data=an4 row=maximum_likelihood seed={seed} trainer.batch_size={batch}"
        for seed in (1, 2)
        for batch in (4, 8)
    ),
]


FILTERBANK_SEARCHES = [
    # The learning rate and the values that scale with the corpus, before the depth was chosen.
    *(
        search._replace(network=ON_THREE_LAYERS)
        for search in (
            Search("minilibri", LIKELIHOOD, "optimizer.lr", 0.0015, 2),
            Search("minilibri", NOISE, "trainer.phones_per_weight", 2.5, 2),
            Search("prompts", NOISE, "trainer.phones_per_weight", 2.5, 2),
            Search("prompts", NOISE, "trainer.batch_size", 4, 0.5),
            Search("an4", NOISE, "trainer.batch_size", 4, 0.5),
        )
    ),
    # For each method, the key that matters most to it.
    Search("minilibri", LIKELIHOOD, "optimizer.lr", 0.0015, 2),
    Search("minilibri", "l2", "prior.var", 0.01, 1 / 3),
    Search("minilibri", "l1", "prior.b", 0.08, 0.5),
    Search("minilibri", "weight_noise", "posterior.sigma", 0.04, 1.5),
    Search("minilibri", NOISE, "trainer.phones_per_weight", 2.5, 2),
    Search("minilibri", "later/dropout", "posterior.p", 0.1, 2),
    Search("minilibri", "later/ivon", "optimizer.lr", 0.04, 2),
    Search("minilibri", "later/spike_slab", "prior.l", 6, 2),
    # The values that scale with the corpus, where no search on three layers has tried them.
    Search("prompts", LIKELIHOOD, "trainer.batch_size", 4, 0.5),
    Search("an4", LIKELIHOOD, "trainer.batch_size", 4, 0.5),
    Search("an4", NOISE, "trainer.phones_per_weight", 2.5, 2),
]


def filterbank_trial(search: Search, value: str) -> Trial:
    words = f"data={search.corpus} row={search.row} seed=0 {search.key}={value} {search.network}"
    return FilterbankTrial(words.strip())


MODERN = Study(
    output=Path("results/modern-tuning.csv"),
    runs_dir=Path("results/runs/modern-pilot"),
    trial_type=FilterbankTrial,
    trials=[FilterbankTrial(words) for words in SHARED_TRIALS + FURTHER_TRIALS],
    searches=FILTERBANK_SEARCHES,
    trial_of=filterbank_trial,
    least_gain=0,
    in_parallel=False,
)

# On Whisper's encoder.

# Short corpora keep the trials cheap.
MINUTES = {"minilibri": 20, "speechocean762": 20, "an4": 10}
SHORT_CORPORA = [f"{corpus}-{minutes}min" for corpus, minutes in MINUTES.items()]
EPOCHS = {"minilibri-20min": 16, "speechocean762-20min": 16, "an4-10min": 24}

# The starting values are written out, so that changing the protocol's defaults changes no trial.
START = (
    "protocol=modern features=whisper features.layer=5 features.normalise=utterance "
    "model.layers=1 model.size=128 model.init_blank=0 optimizer.lr=0.0015 augment.tempo=0.15 "
    "augment.time_masks_per_second=1 trainer.phones_per_weight=2.5 decoding.lm_beside=false"
)
START_OF_NOISE = "posterior.init_sigma=0.03"

# Each is a change to the start, and both rows try it. The features depend most on the corpus.
FEATURE_CHANGES = ["", "features.layer=6", "features.normalise=corpus"]
FURTHER_CHANGES = ["features.layer=4", "optimizer.lr=0.003", "augment.time_masks_per_second=3"]
ROW_CHANGES = {
    NOISE: ["trainer.phones_per_weight=0.6", "posterior.init_sigma=0.06"],
    LIKELIHOOD: ["trainer.batch_size=8", "optimizer.lr=0.00075"],
}
# The trials above chose these features. The blank's initial bias fixes three that stalled.
BLANK = "model.init_blank=5"
CHOSEN = f"features.layer=6 features.normalise=corpus {BLANK}"
NETWORKS = [CHOSEN, f"{CHOSEN} model.layers=2", f"{CHOSEN} model.size=64"]

ENCODER_TRIALS = [
    *itertools.starmap(EncoderTrial, itertools.product(SHORT_CORPORA, ROWS, FEATURE_CHANGES)),
    *(
        EncoderTrial("minilibri-20min", row, change)
        for row in ROWS
        for change in FURTHER_CHANGES + ROW_CHANGES[row]
    ),
    *itertools.starmap(EncoderTrial, itertools.product(["minilibri-20min"], ROWS, NETWORKS)),
    EncoderTrial("an4-10min", NOISE, BLANK),
    EncoderTrial("speechocean762-20min", LIKELIHOOD, BLANK),
    EncoderTrial("speechocean762-20min", LIKELIHOOD, f"features.normalise=corpus {BLANK}"),
    *(EncoderTrial("speechocean762-20min", row, CHOSEN) for row in ROWS),
]

# Then each method has three trials of one key, from its value on filterbanks.
ENCODER_SEARCHES = [
    Search("minilibri-20min", *search)
    for search in (
        (LIKELIHOOD, "optimizer.lr", 0.0015, 2),
        (NOISE, "trainer.phones_per_weight", 2.5, 0.5),
        ("weight_noise", "posterior.sigma", 0.06, 1.5),
        ("adaptive_prior_weight_noise", "posterior.sigma", 0.06, 1.5),
        ("l2", "prior.var", 0.03, 1 / 3),
        ("adaptive_mean_l2", "prior.var", 0.03, 1 / 3),
        ("adaptive_l2", "trainer.phones_per_weight", 2.5, 4),
        ("l1", "prior.b", 0.16, 0.5),
        ("adaptive_mean_l1", "prior.b", 0.16, 0.5),
        ("adaptive_l1", "trainer.phones_per_weight", 2.5, 4),
        ("later/dropout", "posterior.p", 0.1, 2),
        ("later/ivon", "optimizer.lr", 0.08, 0.5),
        ("later/spike_slab", "prior.l", 3, 0.5),
    )
]


def encoder_trial(search: Search, value: str) -> Trial:
    return EncoderTrial(search.corpus, search.row, f"{CHOSEN} {search.key}={value}")


WHISPER = Study(
    output=Path("results/whisper-tuning.csv"),
    runs_dir=Path("results/runs/whisper-tuning"),
    trial_type=EncoderTrial,
    trials=ENCODER_TRIALS,
    searches=ENCODER_SEARCHES,
    trial_of=encoder_trial,
    least_gain=0.2,  # a smaller gain is within the variation between seeds
    in_parallel=True,
)

STUDIES = {"modern": MODERN, "whisper": WHISPER}
