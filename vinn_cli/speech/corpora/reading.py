"""From a corpus's settings to its reader."""

from vinn_cli import config
from vinn_cli.assets import ASSETS_DIR
from vinn_cli.shipped import shipped
from vinn_cli.speech.corpora.an4 import read_an4
from vinn_cli.speech.corpora.annotated import read_annotated
from vinn_cli.speech.corpora.kaldi import read_kaldi
from vinn_cli.speech.corpora.librispeech import read_librispeech
from vinn_cli.speech.corpora.manifest import read_manifest
from vinn_cli.speech.corpora.minilibri import read_minilibri
from vinn_cli.speech.corpora.spelling import with_tidy_speakers
from vinn_cli.speech.corpora.test_clean import read_test_clean
from vinn_cli.speech.corpora.timit import read_timit
from vinn_cli.speech.corpus import Corpus
from vinn_cli.speech.oddities import warn_of_shared_speakers

PROMPTS = ASSETS_DIR / "prompts" / "manifest.tsv"


def read_corpus(data: config.Data) -> Corpus:
    match data:
        case config.Prompts():
            own = {"path": PROMPTS, "title": "prompts"}
            return read_manifest(config.Manifest.model_validate(shipped("data/manifest") | own))
        case config.Timit():
            return read_timit(data.root, data.split)
        case config.Minilibri():
            return read_minilibri(data.root, data.split)
        case config.TestClean():
            return read_test_clean(data.root)
        case config.An4():
            return read_an4(data.root)
        case config.Manifest():
            corpus = read_manifest(data)
        case config.Annotations():
            corpus = read_annotated(data)
        case config.Folders():
            corpus = read_kaldi(data) if data.name == "kaldi" else read_librispeech(data)
    corpus = with_tidy_speakers(corpus)
    warn_of_shared_speakers(corpus.utterances)
    return corpus
