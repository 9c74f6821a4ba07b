"""The fields of result.json."""

import math
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vinn_cli.config import recognise_row
from vinn_cli.recognition.evaluation import (
    complexity_loss,
    evaluate,
    sampled_error_loss,
    utterance_rows,
)
from vinn_cli.recognition.recogniser import Recogniser
from vinn_cli.runs.folder import RunFolder
from vinn_cli.runs.identity import METHOD_VERSION, deciding_settings, run_id
from vinn_cli.speech.prepared import PreparedCorpus, count_phones
from vinn_cli.speech.scoring import totals
from vinn_cli.training.dataset import Dataset

_SNR_EDGES = np.arange(51) / 10  # the last bin takes everything above
_UNKNOWN_UNTIL_FINISHED = (
    *("error", "valid_error", "epochs", "epochs_run", "stop_reason", "error_nats"),
    *("complexity_nats", "ratio", "seconds", "reason"),
)


def opening_fields(
    recogniser: Recogniser, corpus: PreparedCorpus, dataset: Dataset
) -> dict[str, Any]:
    settings = recogniser.settings
    return {
        "status": "running",
        "id": run_id(settings, corpus.digest),
        "method": METHOD_VERSION,
        "row": recognise_row(settings),
        "posterior": settings.posterior.name,
        "prior": settings.prior.name,
        "corpus": corpus.corpus.name,
        "corpus_digest": corpus.digest,
        "split": getattr(settings.data, "split", None),
        "standard_timit": corpus.corpus.standard_timit,
        "model": settings.model.name,
        "protocol": settings.protocol.name,
        "seed": settings.seed,
        "weights": int(recogniser.posterior.kept.sum()),
        **dict.fromkeys(_UNKNOWN_UNTIL_FINISHED),
        "complexity_weight": dataset.complexity_weight,
        "utterances": {
            "train": len(dataset.train),
            "valid": len(dataset.valid),
            "test": len(dataset.test),
        },
        "skipped_utterances": dataset.skipped,
        "train_labels": count_phones(dataset.train),
        "valid_labels": count_phones(dataset.valid),
        "test_labels": count_phones(dataset.test),
        "settings": deciding_settings(settings),
        "versions": {"python": platform.python_version()}
        | {name: version(name) for name in ("vinn", "torch", "torchaudio", "llvmlite", "numpy")}
        | {"numba": None},  # a released field
        "hardware": {
            "processor": processor_name(),
            "threads": settings.trainer.threads,
            "device": torch.cuda.get_device_name() if recogniser.device.type == "cuda" else "cpu",
        },
    }


@torch.no_grad()
def score_and_save(recogniser: Recogniser, dataset: Dataset, folder: RunFolder) -> dict[str, Any]:
    """Write the model and its test transcriptions, and return the figures that close a result."""
    posterior = recogniser.posterior
    scores = evaluate(recogniser, dataset.test)
    recogniser.save(folder)
    folder.write_test(utterance_rows(scores))
    error_nats = sampled_error_loss(recogniser, dataset.train)
    complexity_nats = complexity_loss(recogniser)
    uniform_code = count_phones(dataset.train) * math.log(len(recogniser.alphabet))
    has_ratio = posterior.has_description_length and uniform_code > 0
    sigma, histogram = posterior.sigma(), None
    if sigma is not None:
        snr = (posterior.mean / sigma).abs()[posterior.kept].cpu().numpy()
        counts = np.histogram(snr.clip(max=_SNR_EDGES[-1]), _SNR_EDGES)[0]
        histogram = {"edges": _SNR_EDGES.tolist(), "counts": counts.tolist()}
    return totals(scores) | {
        "status": "finished",
        "error_nats": error_nats,
        "complexity_nats": complexity_nats,
        "ratio": (error_nats + complexity_nats) / uniform_code if has_ratio else None,
        "groups_off": posterior.summary().get("groups_off"),
        "snr_histogram": histogram,
    }


def processor_name() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor() or platform.machine()
