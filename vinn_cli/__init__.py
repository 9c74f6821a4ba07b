"""Variational inference for recurrent phone recognisers: the package behind the `vinn` command.

The public Python interface is `load`, `results` and the subpackage `variational`.
"""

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
    """Load a trained model on the CPU, ready to transcribe and align recordings.

    Args:
        run: A finished run's folder, a .vinn file, "english" or "english-small".
        trust_code: Whether to import the user-defined classes that the run names. Importing them
            executes their code.
        encoder: The name or folder of the model's pretrained encoder, if it is in another place.
            It takes the same values as the setting `features.model`.
    """
    # These imports are deferred, because importing torch takes seconds.
    from vinn_cli.api import Trained
    from vinn_cli.features.whisper.hub import fetch_if_named, name_or_folder
    from vinn_cli.model import storage
    from vinn_cli.model.runtime import computing
    from vinn_cli.runs.vinn_file import open_stored

    source = open_stored(run)
    source.corpus_digest()  # refuses a run that has not finished
    settings = source.read_settings().with_trainer(device="cpu", threads=1)
    if encoder and settings.features.encoder:
        fetch_if_named(model := name_or_folder(os.fspath(encoder)))
        settings = settings.with_encoder_in(model)
    with computing(threads=1):
        return Trained(storage.load(source, settings, trust_code))


def results(
    runs_dir: str | os.PathLike[str] = "results/runs", *, scored: bool = False
) -> "pd.DataFrame":
    """Return a DataFrame with one row for each run, which holds its result and its settings.

    Args:
        runs_dir: The folder to search for runs, at any depth.
        scored: Whether to return one row for each saved evaluation instead. The evaluation's
            metrics then replace those of its run.
    """
    from vinn_cli.reporting.loading import frame_of, load_runs, scorings_frame

    runs = load_runs(Path(runs_dir).expanduser())
    return scorings_frame(runs) if scored else frame_of(runs)
