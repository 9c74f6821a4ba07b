"""The schema of `conf/data`, which chooses the corpus."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from vinn_cli.config.base import Count, SampleRate, Section


class PromptsConfig(Section):
    name: Literal["prompts"]
    sample_rate: SampleRate


class TimitConfig(Section):
    name: Literal["timit"]
    root: Path
    split: Literal["kaldi", "graves", "speakers"]
    sample_rate: SampleRate


class MinilibriConfig(Section):
    name: Literal["minilibri"]
    root: Path | None
    split: Literal["kaldi", "graves"]
    sample_rate: SampleRate


class TestCleanConfig(Section):
    name: Literal["test_clean"]
    root: Path | None
    sample_rate: SampleRate


class An4Config(Section):
    name: Literal["an4"]
    root: Path
    sample_rate: SampleRate


class TextCorpusConfig(Section):
    """A corpus whose transcripts may be words instead of phones."""

    lexicon: Path | None
    units: Literal["phones", "ipa", "characters"]
    splits_from: Path | None


class ManifestConfig(TextCorpusConfig):
    name: Literal["manifest"]
    path: Path
    valid_path: Path | None
    test_path: Path | None
    title: str | None
    sample_rate: SampleRate


class FolderCorpusConfig(TextCorpusConfig):
    name: Literal["kaldi", "librispeech"]
    root: Path
    title: str | None
    sample_rate: SampleRate


class AnnotationsConfig(TextCorpusConfig):
    name: Literal["annotations"]
    root: Path
    tier: str | None
    aligned: bool
    speaker_folder: Annotated[Count, Field(le=100)] | None
    title: str | None
    sample_rate: SampleRate


DataConfig = (
    PromptsConfig
    | TimitConfig
    | MinilibriConfig
    | TestCleanConfig
    | An4Config
    | ManifestConfig
    | FolderCorpusConfig
    | AnnotationsConfig
)
