"""Evaluates stored models in turn, sharing the corpus and its features between them."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from vinn_cli.audio.degradations import Degradation
from vinn_cli.config.condition import CleanConfig, ConditionConfig
from vinn_cli.config.settings import ModelSettings, Settings
from vinn_cli.config.trainer import DecodingConfig
from vinn_cli.data.prepared import (
    Example,
    UnsplitCorpus,
    read_without_features,
    warn_of_unknown_phones,
)
from vinn_cli.evaluation.degraded_features import DegradedFeatures
from vinn_cli.evaluation.held_out import Chosen, choose_examples
from vinn_cli.evaluation.metrics import Assessment, Member, assess
from vinn_cli.evaluation.provenance import seen_audio_key
from vinn_cli.evaluation.stored_run import StoredRun
from vinn_cli.model import scoring
from vinn_cli.model.storage import Loaded
from vinn_cli.phones.phone_map import PhoneMap, PhoneTable, phone_maps
from vinn_cli.runs.folder import NewerFormat, RunFolder
from vinn_cli.runs.identity import short_digest
from vinn_cli.runs.records import Result
from vinn_cli.runs.scorings import (
    EvalSpec,
    Scoring,
    read_scoring,
    scoring_path,
    scoring_paths,
    stamp_of,
    write_scoring,
)
from vinn_cli.utils.errors import UserError
from vinn_cli.utils.replacing import Found, check_replaceable

log = logging.getLogger(__name__)


class EvalResult(NamedTuple):
    scoring: Scoring
    utterances: list[dict[str, Any]] | None  # None if the scoring had been saved before
    unpronounced: dict[str, list[str]]


class _ByProduct(NamedTuple):
    """The assessment of one run, which was made along with its ensemble's."""

    question: EvalSpec
    stamps: list[str]  # of the ensemble's models
    assessment: Assessment


class Scorer:
    def __init__(
        self,
        condition: ConditionConfig,
        split: str | None = None,
        phone_table: PhoneTable | None = None,
        force: bool = False,
    ) -> None:
        """With `force`, a saved evaluation of the same name is replaced even if it differs."""
        self._force = force
        self._degradation = Degradation(condition)
        self._features = DegradedFeatures(self._degradation)
        self._split, self._phone_table = split, phone_table
        self._corpora: dict[object, UnsplitCorpus | UserError] = {}
        self._choices: dict[tuple[Any, ...], Chosen] = {}
        self._maps: dict[tuple[object, ...], tuple[PhoneMap, PhoneMap]] = {}
        self._by_products: dict[Path, _ByProduct] = {}

    def score(
        self,
        runs: Sequence[StoredRun],
        name: str | None,
        samples: int | None = None,
        afresh: bool = False,
        members_follow: bool = False,
    ) -> EvalResult:
        """Evaluate one run, or several runs as one ensemble.

        Args:
            runs: The run, or the members of the ensemble.
            name: The name to save the evaluation under. If it is already saved, it is reused.
            samples: The number of weight draws to use instead of the posterior mean.
            afresh: Whether to decode again even if the evaluation is already saved.
            members_follow: Whether each run is scored alone next, from these same outputs.
        """
        if len({run.settings.features.reads_audio for run in runs}) > 1:
            raise UserError("an ensemble cannot mix features=precomputed with features of audio")
        corpus = self._corpus(runs[0].settings)
        chosen = _common([self._chosen(run, corpus) for run in runs])
        folders = [run.source for run in runs if name and isinstance(run.source, RunFolder)]
        # Read the results before the models. If a run trains further meanwhile, its saved
        # evaluation is then recognised as stale.
        results = [folder.finished_result() for folder in folders]
        question = self._spec(runs, chosen, samples)
        stamps = sorted(map(stamp_of, results))
        saved = [_saved(*pair, str(name), stamps) for pair in zip(folders, results, strict=True)]

        def done() -> EvalResult | None:
            """Return the saved evaluation, if every run holds this same one, and it is whole."""
            first = saved[0] if saved and not afresh else None
            if first and _answers(first, question) and all(one == first for one in saved):
                return EvalResult(first, None, corpus.corpus.unpronounced)
            return None

        # Which lines of a table apply is known only from the model's phones.
        if not self._phone_table and (answer := done()):
            return answer
        with ExitStack() as stack:
            models = [stack.enter_context(run.loaded()) for run in runs]
            examples, phone_map = self._in_phones_of(_shared_alphabet(runs, models), chosen)
            question = question.model_copy(update={"phone_map": phone_map})
            if answer := done():
                return answer
            for folder, result in zip(folders, results, strict=True):
                examine = partial(_examine, folder, result, question, stamps)
                check_replaceable(scoring_path(folder, str(name), stamps), examine, self._force)
            if not (assessment := self._by_product(runs, question, stamps)):
                members = [self._member(loaded, examples, samples) for loaded in models]
                assessment, *alone = assess(members, phone_map, members_follow)
                for run, own in zip(runs, alone, strict=False):
                    self._by_products[run.source.path] = _ByProduct(question, stamps, own)
        counts = {"trained_on": chosen.trained_on, "left_out": chosen.left_out}
        scoring = Scoring(
            models=stamps,
            question=question,
            figures=counts | assessment.figures,
            reliability=[one_bin._asdict() for one_bin in assessment.reliability],
            units=assessment.units,
            utterances=assessment.utterances,
        )
        for folder, earlier in zip(folders, saved, strict=True):
            # The table of the same evaluation is kept, because it may have gained notes.
            is_same = earlier is not None and earlier.question == question
            if not (earlier and _answers(earlier, question)):
                write_scoring(folder, str(name), scoring, assessment.rows, keep_table=is_same)
        return EvalResult(scoring, assessment.rows, corpus.corpus.unpronounced)

    def _by_product(
        self, runs: Sequence[StoredRun], question: EvalSpec, stamps: list[str]
    ) -> Assessment | None:
        """Return a single run's assessment, if its ensemble's evaluation has just made it."""
        made = self._by_products.pop(runs[0].source.path, None) if len(runs) == 1 else None
        is_same = made and made.question == question and set(stamps) <= set(made.stamps)
        return made.assessment if made and is_same else None

    def _corpus(self, settings: ModelSettings) -> UnsplitCorpus:
        """Read a corpus once. A failure is cached too, so that it is not repeated for each run."""
        # Audio is the same under all features, but stored frames are checked against theirs.
        key = settings.data, None if settings.features.reads_audio else settings.features
        if key not in self._corpora:
            try:
                self._corpora[key] = read_without_features(settings)
            except UserError as error:
                self._corpora[key] = error
        if isinstance(corpus := self._corpora[key], UserError):
            raise corpus
        return corpus

    def _chosen(self, run: StoredRun, corpus: UnsplitCorpus) -> Chosen:
        """Return the utterances to score, which are shared by runs that saw the same speech."""
        key = id(corpus), seen_audio_key(run.source)
        if key not in self._choices:
            self._choices[key] = choose_examples(run.source, run.settings, corpus, self._split)
        return self._choices[key]

    def _spec(self, runs: Sequence[StoredRun], chosen: Chosen, samples: int | None) -> EvalSpec:
        decodings = [_decoder_options(run.settings.decoding) for run in runs]
        if any(decoding != decodings[0] for decoding in decodings):
            raise UserError("the ensemble's runs differ in their decoder: give decoding.method")
        speech = [(one.recording.digest, one.utterance.phones) for one in chosen.examples]
        return EvalSpec(
            corpus=chosen.corpus,
            split=chosen.split,
            speech=short_digest(speech),
            condition=self._degradation.as_plain(),
            phone_map={},
            decoding=decodings[0],
            samples=samples,
        )

    def _in_phones_of(
        self, alphabet: Sequence[str], chosen: Chosen
    ) -> tuple[list[Example], PhoneMap]:
        """Return the examples relabelled in the model's phones, and the map for its hypotheses."""
        said = {phone for utterance, _ in chosen.examples for phone in utterance.phones}
        if (key := (frozenset(said), tuple(alphabet))) not in self._maps:
            self._maps[key] = phone_maps(said, alphabet, self._phone_table)
        becomes, phone_map = self._maps[key]
        examples = chosen.examples
        if any(phones != (phone,) for phone, phones in becomes.items()):
            examples = _relabelled(examples, becomes)
        emitted = [phone for own in alphabet for phone in phone_map.get(own, (own,))]
        warn_of_unknown_phones(emitted, chosen.split, examples)
        return examples, phone_map

    def _member(self, loaded: Loaded, examples: list[Example], samples: int | None) -> Member:
        model, learner = loaded
        is_delta = learner is not None and not learner.posterior.is_random
        draws = loaded.models(None if is_delta else samples)  # a delta's draws are its mean
        examples = self._features.added_to(examples, model.settings)
        scoring.warn_of_failures(model, examples)
        return Member(model, draws, examples)


def _decoder_options(decoding: DecodingConfig) -> dict[str, Any]:
    keys = {"prefix_search": {"blank_threshold"}, "beam": {"beam_width", "lm_order", "lm_weight"}}
    return decoding.model_dump(include={"method", *keys.get(decoding.method, ())})


def _common(choices: list[Chosen]) -> Chosen:
    """Return the utterances that are held out for every run of an ensemble."""
    if all(chosen is choices[0] for chosen in choices):
        return choices[0]
    shared = set.intersection(*({one.fingerprint for one in chosen.examples} for chosen in choices))
    examples = [example for example in choices[0].examples if example.fingerprint in shared]
    if not examples:
        raise UserError("no utterance is held out for all of the ensemble's runs")
    if left_out := len(choices[0].examples) - len(examples):
        log.warning("left out %d utterance(s) that are not held out for every run", left_out)
    counts = [chosen.trained_on or 0 for chosen in choices]
    all_know = all(chosen.trained_on is not None for chosen in choices)
    return choices[0]._replace(
        examples=examples,
        trained_on=max(counts) if max(counts) or all_know else None,
        left_out=choices[0].left_out + left_out,
    )


def _saved(folder: RunFolder, result: Result, name: str, models: list[str]) -> Scoring | None:
    """Return the run's saved evaluation of exactly these models, if it is undamaged."""
    for path in scoring_paths(folder, name):
        if (scoring := _unless_damaged(folder, result, path)) and scoring.models == models:
            return scoring
    return None


def _answers(scoring: Scoring, question: EvalSpec) -> bool:
    """Return whether a saved evaluation is this one, with all that a report may need of it."""
    return scoring.question == question and scoring.utterances is not None


def _examine(
    folder: RunFolder, result: Result, question: EvalSpec, models: list[str], path: Path
) -> Found:
    """Classify an existing evaluation. A stale or damaged one is always safe to replace."""
    scoring = _unless_damaged(folder, result, path)
    is_another = scoring and (scoring.question, scoring.models) != (question, models)
    return Found.OTHER_INPUT if is_another else Found.SAME_INPUT


def _unless_damaged(folder: RunFolder, result: Result, path: Path) -> Scoring | None:
    try:
        return read_scoring(folder, result, path)
    except NewerFormat:
        raise
    except UserError:
        return None


def _shared_alphabet(runs: Sequence[StoredRun], models: list[Loaded]) -> Sequence[str]:
    alphabet = models[0].model.alphabet
    for run, loaded in zip(runs, models, strict=True):
        if loaded.model.alphabet != alphabet:
            unshared = " ".join(sorted({*alphabet} ^ {*loaded.model.alphabet})) or "their order"
            raise UserError(
                f"an ensemble's runs need the same phones; {run.source.path} and "
                f"{runs[0].source.path} differ in {unshared}"
            )
    return alphabet


def _relabelled(examples: list[Example], becomes: PhoneMap) -> list[Example]:
    relabelled = []
    for utterance, recording in examples:
        if phones := tuple(phone for said in utterance.phones for phone in becomes[said]):
            relabelled.append(Example(replace(utterance, phones=phones), recording))
    if not relabelled:
        raise UserError("data.map drops every phone of the corpus")
    if emptied := len(examples) - len(relabelled):
        log.warning("left out %d utterance(s) whose phones data.map drops", emptied)
    return relabelled


def by_decoder_of(settings: Settings, folder: RunFolder, result: Result) -> Result:
    """Return a finished run's result under another decoder, and save each evaluation."""
    scorer = Scorer(CleanConfig(name="clean"), "test")

    def error_by(method: str) -> float | None:
        decoding = settings.decoding.model_copy(update={"method": method})
        name = f"{method}-{short_digest(_decoder_options(decoding))}"
        run = StoredRun(folder, settings.model_copy(update={"decoding": decoding}), trusted=True)
        answer = scorer.score([run], name)
        if answer.utterances:
            log.info("Scored by another decoder, and saved as the scoring %s", name)
        return answer.scoring.figures["error"]

    is_beside = settings.decoding.lm_beside and settings.decoding.method != "beam"
    ngram_error = error_by("beam") if is_beside else None
    return result.updated(error=error_by(settings.decoding.method), ngram_error=ngram_error)
