"""Train a recogniser. An interrupted run resumes, and a finished one is skipped.

examples:
  vinn train posterior=gauss prior=gauss            the row "Adaptive weight noise"
  vinn train row=weight_noise seed=3                a row by name
  vinn train posterior=delta prior=laplace prior.mean=0 prior.b=1/12
  vinn train data=timit data.root=DIR protocol=paper
  vinn train -m "row=glob(*)" seed=0,1,2            the whole table, three seeds
  vinn train -m "row=glob(*)" hydra/launcher=joblib one job on each core
  vinn train --config-dir DIR row=mine              a custom method
  vinn train --from RUN seed=1                      a stored run again, with another seed
"""

import argparse
import sys
import textwrap
import uuid

from vinn_cli.commands.arguments import add_config_dir, add_overrides, groups_of
from vinn_cli.compose.groups import GROUPS, Groups
from vinn_cli.compose.origins import commented
from vinn_cli.compose.overrides import resolve
from vinn_cli.compose.repeating import Repetition
from vinn_cli.compose.words import PATH_KEYS, expand, labels_of
from vinn_cli.runs.records import Result
from vinn_cli.sweeps.jobs import Job
from vinn_cli.sweeps.launching import Launcher, is_for_hydra
from vinn_cli.sweeps.watching import Watch
from vinn_cli.utils.console import printable
from vinn_cli.utils.errors import UserError, listed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_overrides(parser, "a group or a setting")
    parser.add_argument(
        "-m",
        "--multirun",
        action="store_true",
        help="train a run for each value in a list such as seed=0,1,2",
    )
    parser.add_argument("--force", action="store_true", help="discard the run and start it again")
    parser.add_argument("--cfg", choices=["job"], help="print every setting instead of training")
    parser.add_argument(
        "--from",
        dest="source",
        metavar="RUN",
        help="take that run's settings and classes, which the rest of the command may change",
    )
    parser.add_argument(
        "--trust-code", action="store_true", help="run the code that is stored in --from's run"
    )
    add_config_dir(parser)
    built_in = Groups()
    lines = [f"  {group:11}{', '.join(built_in.options(group))}" for group in GROUPS]
    wrapped = [textwrap.fill(line, 90, subsequent_indent=" " * 13) for line in lines]
    parser.epilog = "\n".join(["groups:", *wrapped])


def run(arguments: argparse.Namespace) -> int:
    groups = groups_of(arguments)
    if arguments.source is None:
        return _train(arguments, groups, repetition=None)
    repetition = Repetition.of(arguments.source, groups.config_dir, arguments.trust_code)
    with repetition.groups() as with_its_own:
        return _train(arguments, with_its_own, repetition)


def _train(arguments: argparse.Namespace, groups: Groups, repetition: Repetition | None) -> int:
    submission = uuid.uuid4().hex
    launcher = Launcher([word for word in arguments.overrides if is_for_hydra(word)])
    words = [word for word in arguments.overrides if not is_for_hydra(word)]
    sweep = expand(words, arguments.multirun, groups)
    jobs, each_jobs_overrides, failures = [], [], []
    for label, given in zip(labels_of(sweep), sweep, strict=True):
        try:
            overrides = repetition.overrides(given, groups) if repetition else given
            settings = resolve(overrides, groups)
        except UserError as error:
            failures.append((label, str(error)))
            continue
        settings = repetition.placed(settings, given) if repetition else settings
        typed = tuple(key for key in overrides if key not in PATH_KEYS)
        jobs.append(Job(label, settings, typed, submission, arguments.force, launcher.runs_here))
        each_jobs_overrides.append(overrides)
    if not jobs or (arguments.cfg and failures):
        raise _failure(failures, len(sweep))
    if arguments.cfg:
        pairs = zip(jobs, each_jobs_overrides, strict=True)
        print("\n---\n".join(commented(job.settings, values, groups) for job, values in pairs))
        return 0
    for label, reason in failures:
        print(printable(f"vinn: skipping {label}: {reason}"), file=sys.stderr)
    is_lone = len(sweep) == 1 and launcher.runs_here
    outcomes = [jobs[0].run()] if is_lone else launcher.launch(jobs, Watch(len(jobs)))
    for job, (result, text, _) in zip(jobs, outcomes, strict=True):
        if result:
            prefix = f"{job.label}: " if job.label else ""
            print(printable(f"{prefix}{_figures(result)}: {text}"))
        else:
            failures.append((job.label, text))
    if failures:
        raise _failure(failures, len(sweep))
    return 0


def _figures(result: Result) -> str:
    groups = "" if result.groups_off is None else f", {result.groups_off:.0%} of groups off"
    with_ngram = (
        "" if result.ngram_error is None else f" ({result.ngram_error:.2f}% with the n-gram)"
    )
    fitted = "".join(f", {name} {value:.4g}" for name, value in (result.fitted or {}).items())
    return (
        f"test error {result.error:.2f}% at epoch {result.epochs}{with_ngram}{groups}, "
        f"complexity weight {result.complexity_weight:.4g}{fitted}"
    )


def _failure(failures: list[tuple[str, str]], jobs: int) -> UserError:
    if len(failures) == jobs and len({reason for _, reason in failures}) == 1:
        return UserError(failures[0][1])
    lines = [f"{label}: {reason}" for label, reason in failures]
    return UserError(f"{len(failures)} of {jobs} jobs failed:{listed(lines, most=jobs)}")
