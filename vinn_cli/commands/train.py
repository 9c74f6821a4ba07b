"""Train a recogniser. An interrupted run resumes, and a finished one is skipped.

examples:
  vinn train posterior=gauss prior=gauss            the row "Adaptive weight noise"
  vinn train row=weight_noise seed=3                a row by name
  vinn train posterior=delta prior=laplace prior.mean=0 prior.b=1/12
  vinn train data=timit data.root=DIR protocol=paper
  vinn train -m 'row=glob(*)' seed=0,1,2            the whole table, three seeds
  vinn train -m 'row=glob(*)' hydra/launcher=joblib one job on each core
"""

import argparse
import sys
import textwrap

import yaml

from vinn_cli.commands.arguments import add_overrides
from vinn_cli.commands.launching import Job, launch
from vinn_cli.commands.overrides import GROUPS, PATH_KEYS, Overrides, expand, group_options, resolve
from vinn_cli.console import printable
from vinn_cli.errors import UserError, listed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_overrides(parser, "a group or a setting")
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over a,b,c values")
    parser.add_argument("--force", action="store_true", help="discard the run and start it again")
    parser.add_argument("--cfg", choices=["job"], help="print every setting instead of training")
    groups = [
        textwrap.fill(
            f"  {group:11}{', '.join(group_options(group))}", 90, subsequent_indent=" " * 13
        )
        for group in GROUPS
    ]
    parser.epilog = "\n".join(["groups:", *groups])


def run(arguments: argparse.Namespace) -> int:
    hydra_words = [word for word in arguments.overrides if word.lstrip("+~").startswith("hydra")]
    sweep = expand([w for w in arguments.overrides if w not in hydra_words], arguments.multirun)
    labels = [_label(overrides, sweep) for overrides in sweep]
    jobs, job_labels, failures = [], [], []
    for label, overrides in zip(labels, sweep, strict=True):
        try:
            changed = tuple(key for key in overrides if key not in PATH_KEYS)
            jobs.append(Job(resolve(overrides), changed, arguments.force))
            job_labels.append(label)
        except UserError as error:
            failures.append((label, str(error)))
    if not jobs or (arguments.cfg and failures):
        raise _failure(failures, len(sweep))
    if arguments.cfg:
        documents = [job.settings.model_dump(mode="json") for job in jobs]
        print(yaml.safe_dump_all(documents, sort_keys=False, allow_unicode=True), end="")
        return 0
    for label, reason in failures:
        print(printable(f"vinn: skipping {label}: {reason}"), file=sys.stderr)
    for label, outcome in zip(job_labels, launch(jobs, hydra_words), strict=True):
        if outcome.succeeded:
            print(printable(f"{label}: {outcome.text}" if label else outcome.text), flush=True)
        else:
            failures.append((label, outcome.text))
    if failures:
        raise _failure(failures, len(sweep))
    return 0


def _label(overrides: Overrides, sweep: list[Overrides]) -> str:
    """The values that set this job apart."""
    swept = [key for key in overrides if any(job[key] != sweep[0][key] for job in sweep)]
    return " ".join(f"{key}={overrides[key]}" for key in swept)


def _failure(failures: list[tuple[str, str]], jobs: int) -> UserError:
    if len(failures) == jobs and len({reason for _, reason in failures}) == 1:
        return UserError(failures[0][1])
    lines = [f"{label}: {reason}" for label, reason in failures]
    return UserError(f"{len(failures)} of {jobs} jobs failed:{listed(lines, most=jobs)}")
