"""The package keeps the shape that the manual's page on development describes."""

import pytest
from helpers import QUICK_TIER, ROOT, manual_page

from vinn_cli.config.targets import find

PACKAGE = ROOT / "vinn_cli"
SUBJECTS = {file.parent.name for file in PACKAGE.glob("*/__init__.py")}


def test_the_root_has_only_entry_points_and_no_folder_is_crowded():
    assert {file.stem for file in PACKAGE.glob("*.py")} == {"__init__", "__main__", "api", "main"}
    for file in PACKAGE.rglob("__init__.py"):
        assert len(list(file.parent.glob("*.py"))) <= 16, file.parent


def test_each_package_is_in_the_manual_and_has_quick_tests():
    page = manual_page("development.md").read_text()
    assert all(f"`{name}/`" in page for name in SUBJECTS)
    assert SUBJECTS - {"assets"} <= {entry.partition("/")[0] for entry in QUICK_TIER}
    for entry in QUICK_TIER:
        path, _, name = entry.partition("::")
        assert (ROOT / "tests" / path).exists(), entry
        assert not name or f"def {name}(" in (ROOT / "tests" / path).read_text(), entry


@pytest.mark.parametrize(
    "target",
    [
        "density.Density",
        "dropout.DropoutPosterior",
        "posteriors.DeltaPosterior",
        "posteriors.GaussPosterior",
        "previous.PreviousPrior",
        "priors.GaussPrior",
        "priors.LaplacePrior",
        "priors.UniformPrior",
        "spike_slab.SpikeSlabPosterior",
        "spike_slab.SpikeSlabPrior",
    ],
)
def test_a_class_that_a_stored_run_may_name_has_not_moved(target):
    assert isinstance(find(f"vinn_cli.variational.{target}"), type)
