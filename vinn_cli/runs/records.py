"""A run's result and its history of epochs. docs/reference/runs.md explains the fields."""

import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, model_validator

from vinn_cli.audio.seen_audio import HeldOutBy

FORMAT = 2


class Epoch(NamedTuple):
    epoch: int
    train_seconds: float
    error_nats: float  # L^E, the expected negative log likelihood
    complexity_nats: float  # L^C, the KL term
    objective_nats: float  # L^E + beta L^C, which is the negative ELBO if beta is 1
    valid_loss: float | None
    valid_error: float | None
    train_error: float | None  # where there is no validation set
    summary: Mapping[str, float]  # of the posterior and the prior

    def flat(self) -> dict[str, Any]:
        return dict(zip(self._fields[:-1], self, strict=False)) | dict(self.summary)

    @classmethod
    def from_flat(cls, values: Mapping[str, Any]) -> Self:
        summary = {key: value for key, value in values.items() if key not in cls._fields}
        return cls(**{key: values[key] for key in cls._fields[:-1]}, summary=summary)

    def __str__(self) -> str:
        split = "train" if self.valid_error is None else "valid"
        return (
            f"epoch {self.epoch:3}  L^E {self.error_nats:10.1f}  L^C {self.complexity_nats:10.1f}  "
            f"{split} error {getattr(self, f'{split}_error'):5.1f}%"
        )


History = list[Epoch]


class Histogram(BaseModel):
    edges: list[float]
    counts: list[int]


class Result(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    format: int = FORMAT
    status: Literal["running", "finished", "failed"]
    id: str
    method: int
    row: str | None
    title: str | None = None  # from the row's file
    posterior: str
    prior: str
    corpus: str
    corpus_digest: str
    split: str | None
    standard_timit: bool
    model: str
    protocol: str
    seed: int
    weights: int
    error: float | None = None
    valid_error: float | None = None
    epochs: int | None = None
    epochs_run: int | None = None
    stop_reason: str | None = None
    error_nats: float | None = None
    complexity_nats: float | None = None
    ratio: float | None = None
    seconds: float | None = None
    reason: str | None = None
    complexity_weight: float
    utterances: dict[str, int]
    skipped_utterances: int
    train_labels: int
    valid_labels: int
    test_labels: int
    settings: dict[str, Any]
    versions: dict[str, str]
    hardware: dict[str, Any]
    changed: list[str]
    departures: dict[str, Any]  # the values that are not its method's defaults
    substitutions: int | None = None
    deletions: int | None = None
    insertions: int | None = None
    groups_off: float | None = None
    snr_histogram: Histogram | None = None
    ngram_error: float | None = None
    lm_weight: float | None = None
    origin: str | None = None  # a digest of `init_from`'s run that is the same for all its seeds
    pruned_from: str | None = None
    point_estimate: str | None = None  # the id of the run that a post-hoc posterior started from
    post_hoc_seconds: float | None = None  # the part of `seconds` that came after that run
    fitted: dict[str, float] | None = None  # the values that the posterior's `fit` chose
    held_out_by: HeldOutBy | None = None  # where the corpus gave no test or validation set
    heard_lines: int | None = None
    features_trial: list[float] | None = None  # the output of custom features on a fixed signal
    folder: str  # the name that it was trained under

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.status == "finished" and None in (self.error, self.epochs):
            raise ValueError("a finished run lacks its figures")
        for section in ("posterior", "prior", "trainer", "decoding"):
            if not isinstance(self.settings.get(section), dict):
                raise ValueError(f"the settings lack the {section}")
        return self

    def updated(self, **fields: Any) -> Self:
        """Return a copy with these fields changed. NaN and infinity become None, for JSON."""
        finite = {
            name: None if isinstance(value, float) and not math.isfinite(value) else value
            for name, value in fields.items()
        }
        return self.model_validate(dict(self) | finite)
