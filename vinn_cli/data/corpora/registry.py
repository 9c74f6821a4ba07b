"""Choosing the reader for a corpus from its settings."""

from vinn_cli.assets import ASSETS_DIR
from vinn_cli.config.data import (
    An4Config,
    AnnotationsConfig,
    DataConfig,
    FolderCorpusConfig,
    ManifestConfig,
    MinilibriConfig,
    PromptsConfig,
    TestCleanConfig,
    TimitConfig,
)
from vinn_cli.config.defaults import shipped
from vinn_cli.data.checks import warn_of_shared_speakers
from vinn_cli.data.corpora.an4 import read_an4
from vinn_cli.data.corpora.annotated import read_annotated
from vinn_cli.data.corpora.kaldi import read_kaldi
from vinn_cli.data.corpora.librispeech import read_librispeech
from vinn_cli.data.corpora.manifest import read_manifest
from vinn_cli.data.corpora.minilibri import read_minilibri
from vinn_cli.data.corpora.test_clean import read_test_clean
from vinn_cli.data.corpora.timit import read_timit
from vinn_cli.data.corpus import Corpus
from vinn_cli.data.look_alikes import with_tidy_speakers
from vinn_cli.utils.errors import UserError

PROMPTS = ASSETS_DIR / "prompts" / "manifest.tsv"


def read_corpus(data: DataConfig, reads_audio: bool = True) -> Corpus:
    """Read a corpus, whose files are stored frames unless `reads_audio`."""
    if not reads_audio and data.name not in ("manifest", "kaldi"):
        raise UserError(
            f"data={data.name} holds audio, and features=precomputed reads stored frames: "
            "list them with data=manifest or data=kaldi"
        )
    match data:
        case PromptsConfig():
            own = {"path": PROMPTS, "title": "prompts"}
            return read_manifest(ManifestConfig.model_validate(shipped("data/manifest") | own))
        case TimitConfig():
            return read_timit(data.root, data.split)
        case MinilibriConfig():
            return read_minilibri(data.root, data.split)
        case TestCleanConfig():
            return read_test_clean(data.root)
        case An4Config():
            return read_an4(data.root)
        case ManifestConfig():
            corpus = read_manifest(data, reads_audio)
        case AnnotationsConfig():
            corpus = read_annotated(data)
        case FolderCorpusConfig(name="kaldi"):
            corpus = read_kaldi(data, reads_audio)
        case FolderCorpusConfig():
            corpus = read_librispeech(data)
    corpus = with_tidy_speakers(corpus)
    warn_of_shared_speakers(corpus.utterances)
    return corpus
