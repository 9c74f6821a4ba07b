"""Time each method's epochs and its fit, side by side, into results/uncertainty-FEATURES/costs.csv.

Usage: python -m recipes.uncertainty.costs FEATURES [data.root=DIR]

Run it on an idle machine, after the first seed of maximum likelihood has finished. Every method
starts from that run's weights. An epoch includes its validation and its checkpoint. The methods
take turns for a few rounds, and each one's least time counts.
"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from vinn_cli.compose.overrides import resolve
from vinn_cli.compose.words import expand
from vinn_cli.config.base import as_number
from vinn_cli.evaluation.provenance import training_corpus
from vinn_cli.experiments.point_estimate import PointEstimate
from vinn_cli.model.learner import Learner
from vinn_cli.model.runtime import computing, working_clock
from vinn_cli.runs.folder import CHECKPOINT, RunFolder
from vinn_cli.training.dataset import Dataset, build_dataset
from vinn_cli.training.fitting import fit_posterior
from vinn_cli.training.loop import Training
from vinn_cli.training.post_hoc import PostHocTraining
from vinn_cli.utils.files import write_output
from vinn_cli.utils.spreadsheet import table_text

BASELINE, SWAG = "maximum_likelihood", "later/swag"
TRAINED = (BASELINE, "later/dropout", "later/ivon", "adaptive_weight_noise")
FITTED = ("later/temperature", "later/laplace")
ROUNDS = 3


def epoch_of(training: Training, scratch: RunFolder) -> Callable[[], object]:
    epochs = training.epochs()

    def one_epoch() -> None:
        next(epochs)
        scratch.write_arrays(CHECKPOINT, training.checkpoint(0))

    return one_epoch


def fit_of(learner: Learner, dataset: Dataset) -> Callable[[], object]:
    return lambda: fit_posterior(learner, dataset)


def least_seconds(tasks: dict[str, Callable[[], object]]) -> dict[str, float]:
    least = dict.fromkeys(tasks, float("inf"))
    for _ in range(ROUNDS):
        for row, task in tasks.items():
            started = working_clock()
            task()
            least[row] = min(least[row], working_clock() - started)
    return least


def main(features: str, *root: str) -> None:
    (path,) = Path(f"results/runs/uncertainty-{features}").glob(f"*-{BASELINE}-seed0-*")
    folder = RunFolder(path)
    point, stored = PointEstimate.read(folder), folder.read_settings()
    schedule = as_number(stored.trainer.schedule_epochs or 0)

    def learner_of(row: str) -> Learner:
        words = ["protocol=modern", "data=minilibri", f"features={features}", f"row={row}", *root]
        settings = resolve(expand(words)[0]).model_copy(
            update={"model": stored.model, "features": stored.features, "trainer": stored.trainer}
        )
        values, notes = point.arrays
        return Learner(settings, notes["alphabet"], values["standardiser"], point.weights())

    with computing(threads=1), tempfile.TemporaryDirectory() as place:
        learners = {row: learner_of(row) for row in (*TRAINED, SWAG, *FITTED)}
        corpus = training_corpus(folder, learners[BASELINE].settings)
        dataset, scratch = build_dataset(learners[BASELINE], corpus), RunFolder(Path(place))
        trainings = {row: Training(learners[row], dataset) for row in TRAINED}
        trainings[SWAG] = PostHocTraining(learners[SWAG], dataset, point.history)
        tasks = {row: epoch_of(training, scratch) for row, training in trainings.items()}
        seconds = least_seconds(tasks | {row: fit_of(learners[row], dataset) for row in FITTED})

    lines = []
    for row, spent in seconds.items():
        in_epochs = spent / seconds[BASELINE]
        times = learners[row].settings.posterior.options().get("epochs", 1)
        whole = in_epochs if row in TRAINED else 1 + times * in_epochs / schedule
        lines.append(
            {
                "row": row,
                "timed": "fit" if row in FITTED else "epoch",
                "seconds": round(spent, 2),
                "baseline_epochs": round(in_epochs, 3),
                "baseline_trainings": round(whole, 3),
            }
        )
    write_output(Path(f"results/uncertainty-{features}/costs.csv"), text := table_text(lines, ","))
    print(text, end="")


if __name__ == "__main__":
    main(*sys.argv[1:])
