"""Training happens once. Its folder keeps the first decoder, and another gets a folder inside."""

from contextlib import suppress

from vinn_cli.config import Flat, Settings
from vinn_cli.errors import UserError
from vinn_cli.experiments.results import score_test_set
from vinn_cli.files import replace_file
from vinn_cli.recognition.evaluation import utterance_rows
from vinn_cli.recognition.storage import as_model, load_recogniser
from vinn_cli.runs.folder import DECODED, HISTORY, RunFolder
from vinn_cli.runs.identity import deciding_settings, run_id
from vinn_cli.runs.records import Result
from vinn_cli.training.dataset import Dataset


def with_first_decoder(settings: Settings, folder: RunFolder) -> Settings:
    try:
        result, stored = folder.finished_result(), folder.read_settings()
    except UserError:  # no decoder has scored it yet
        return settings
    departures = _with_decoding_of(result.departures or {}, settings.departures)
    return settings.model_copy(update={"decoding": stored.decoding, "departures": departures})


def scored_again(
    folder: RunFolder, result: Result, asked: Settings, typed: tuple[str, ...], dataset: Dataset
) -> tuple[RunFolder, Result]:
    decoding = deciding_settings(asked)["decoding"]
    identity = run_id(asked, result.corpus_digest, decoding)
    place = RunFolder(folder.path / DECODED / f"{asked.decoding.method}-{identity}")
    with suppress(UserError):
        if place.is_whole(stored := place.finished_result()):
            return place, stored
    recogniser = load_recogniser(folder, asked, trust_code=True)
    figures, scores = score_test_set(recogniser, dataset)
    result = result.updated(
        **figures,
        id=identity,
        settings=result.settings | {"decoding": decoding},
        changed=sorted(typed),
        departures=_with_decoding_of(asked.departures, result.departures or asked.departures),
        versions=result.versions | {"numba": None},  # it would mark the older prefix search
        folder=place.path.name,
        heard_lines=len(dataset.heard.entries),
    )
    place.path.mkdir(parents=True, exist_ok=True)
    replace_file(place.path / HISTORY, (folder.path / HISTORY).read_bytes())
    place.publish(asked, result, None, as_model(recogniser), utterance_rows(scores), dataset.heard)
    return place, result


def _with_decoding_of(source: Flat, departures: Flat) -> Flat:
    kept = {key: value for key, value in departures.items() if not key.startswith("decoding.")}
    return kept | {key: value for key, value in source.items() if key.startswith("decoding.")}
