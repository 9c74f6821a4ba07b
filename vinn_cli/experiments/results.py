"""Builds a run's result: the initial record before training, and the final one after it."""

import math
import platform
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vinn_cli.data.prepared import PreparedCorpus, count_phones
from vinn_cli.decoding.error_rate import Scored, error_rate, totals
from vinn_cli.evaluation.language_model import fit_language_model
from vinn_cli.features.extractor import extractor_of
from vinn_cli.model.learner import Learner
from vinn_cli.model.round_trip import check_round_trip
from vinn_cli.model.scoring import complexity_loss, evaluate, sampled_error_loss, utterance_rows
from vinn_cli.model.storage import as_arrays
from vinn_cli.runs.folder import RunFolder
from vinn_cli.runs.identity import METHOD_VERSION, deciding_settings
from vinn_cli.runs.records import Histogram, History, Result
from vinn_cli.training.dataset import Dataset
from vinn_cli.variational import Posterior, PostHocPosterior
from vinn_cli.variational.pruning import BY_MAGNITUDE

_SNR_EDGES = np.arange(51) / 10  # the last bin takes everything above
_PACKAGES = ("vinn", "torch", "torchaudio", "llvmlite", "numpy")


def opening_result(
    learner: Learner,
    corpus: PreparedCorpus,
    dataset: Dataset,
    typed: Sequence[str],
    folder: RunFolder,
    run_id: str,
) -> Result:
    settings, device = learner.settings, learner.device
    splits = {"train": dataset.train, "valid": dataset.valid, "test": dataset.test}
    return Result(
        status="running",
        id=run_id,
        method=METHOD_VERSION,
        row=settings.row,
        title=settings.title,
        posterior=settings.posterior.name,
        prior=settings.prior.name,
        corpus=corpus.corpus.name,
        corpus_digest=corpus.digest,
        split=getattr(settings.data, "split", None),
        standard_timit=corpus.corpus.standard_timit,
        model=settings.model.name,
        protocol=settings.protocol.name,
        seed=settings.seed,
        weights=int(learner.posterior.kept.sum()),
        complexity_weight=dataset.complexity_weight,
        utterances={split: len(examples) for split, examples in splits.items()},
        skipped_utterances=dataset.skipped,
        train_labels=count_phones(dataset.train),
        valid_labels=count_phones(dataset.valid),
        test_labels=count_phones(dataset.test),
        settings=deciding_settings(settings),
        versions={"python": platform.python_version()}
        | {name: version(name) for name in _PACKAGES},
        hardware={
            "processor": processor_name(),
            "threads": learner.backend.threads,
            "precision": learner.training_precision,
            "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        },
        origin=settings.origin,
        held_out_by=corpus.held_out_by,
        changed=sorted(typed),
        departures=dict(sorted(settings.departures.items())),
        features_trial=extractor_of(settings.features).probe(),
        folder=folder.path.name,
    )


def score_test_set(learner: Learner, dataset: Dataset) -> tuple[dict[str, Any], list[Scored]]:
    decoding, model = learner.settings.decoding, learner.model()
    figures: dict[str, Any] = {"lm_weight": None, "ngram_error": None}
    if decoding.method == "beam" or decoding.lm_beside:
        if model.lacks_language_model():
            learner.language_model = fit_language_model(model, dataset.train, dataset.valid)
            model = learner.model()
        figures["lm_weight"] = model.lm_weight()
    if decoding.method != "beam" and decoding.lm_beside:
        figures["ngram_error"] = error_rate(evaluate(model, dataset.test, method="beam"))
    scores = evaluate(model, dataset.test)
    return figures | totals(scores), scores


@torch.no_grad()
def publish_finished(
    folder: RunFolder, result: Result, learner: Learner, dataset: Dataset, history: History
) -> Result:
    """Score the test set and the description length, and write them with the model."""
    posterior, (figures, scores) = learner.posterior, score_test_set(learner, dataset)
    if not isinstance(posterior, PostHocPosterior):  # which minimises no description length
        figures |= _description_length(learner, dataset)
    result = result.updated(
        **figures,
        status="finished",
        groups_off=posterior.summary().get("groups_off"),
        snr_histogram=_snr_histogram(posterior),
        heard_lines=len(dataset.seen_audio.entries),
    )
    model, test = as_arrays(learner), utterance_rows(scores)
    check_round_trip(learner, dataset.train[0].recording.features)
    folder.publish(learner.settings, result, history, model, test, dataset.seen_audio)
    return result


def _description_length(learner: Learner, dataset: Dataset) -> dict[str, float | None]:
    error_nats = sampled_error_loss(learner, dataset.train)
    complexity_nats = complexity_loss(learner)
    uniform_code = count_phones(dataset.train) * math.log(len(learner.alphabet))
    has_ratio = learner.posterior.has_description_length and uniform_code > 0
    return {
        "error_nats": error_nats,
        "complexity_nats": complexity_nats,
        "ratio": (error_nats + complexity_nats) / uniform_code if has_ratio else None,
    }


def _snr_histogram(posterior: Posterior) -> Histogram | None:
    sigma = posterior.sigma()
    if sigma is None or posterior.pruning_rule() is BY_MAGNITUDE:
        return None
    snr = (posterior.mean / sigma).abs()[posterior.kept & (sigma > 0)].cpu().numpy()
    counts = np.histogram(snr.clip(max=_SNR_EDGES[-1]), _SNR_EDGES)[0]
    return Histogram(edges=_SNR_EDGES.tolist(), counts=counts.tolist())


def processor_name() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor() or platform.machine()
