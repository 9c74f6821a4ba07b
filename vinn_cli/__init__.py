"""The `vinn` command. The public Python interface is `load`, `results` and `variational`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

    from vinn_cli.api import Trained

__all__ = ["load", "results"]


def load(
    run: str | os.PathLike[str],
    *,
    trust_code: bool = False,
    encoder: str | os.PathLike[str] | None = None,
) -> "Trained":
    """Open a finished run, a .vinn file, "english" or "english-small".

    `trust_code` lets it import the classes that it names. `encoder` is as `features.model`.
    """
    # Imported here, because torch takes seconds.
    from vinn_cli.api import Trained
    from vinn_cli.features.whisper.hub import fetch_as_asked, name_or_folder
    from vinn_cli.model import storage
    from vinn_cli.model.runtime import computing
    from vinn_cli.runs.vinn_file import open_stored

    source = open_stored(run)
    source.corpus_digest()  # refuses a run that has not finished
    settings = source.read_settings().with_trainer(device="cpu", threads=1)
    if encoder and settings.features.encoder:
        fetch_as_asked(model := name_or_folder(os.fspath(encoder)))
        settings = settings.with_encoder_in(model)
    with computing(threads=1):
        return Trained(storage.load(source, settings, trust_code))


def results(
    runs_dir: str | os.PathLike[str] = "results/runs", *, scored: bool = False
) -> "pd.DataFrame":
    """A line for each run under this folder, with its result and its settings.

    With `scored`, a line for each scoring that a run has saved, whose figures replace the run's.
    """
    from vinn_cli.reporting.loading import frame_of, load_runs, scorings_frame

    runs = load_runs(Path(runs_dir).expanduser())
    return scorings_frame(runs) if scored else frame_of(runs)
