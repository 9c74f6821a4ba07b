"""Record the outputs and code digests by which vinn recognises its unedited equations.

Usage: python -m recipes.assets.equations

Run it after a change that all users should get, and raise METHOD_VERSION if results change.
"""

import itertools
import json
from contextlib import suppress

from vinn_cli.compose.groups import Groups
from vinn_cli.compose.overrides import resolve
from vinn_cli.config.compatibility import check_parts
from vinn_cli.training.equations import BLOCKS_FILES, FORMS, POST_HOC_FILES, UNEDITED, trials_of
from vinn_cli.utils import source_edits
from vinn_cli.utils.errors import UserError


def all_trials() -> dict[str, float]:
    usual, trials = resolve({}), dict[str, float]()
    for name in Groups().options("model"):
        trials |= trials_of(resolve({"model": name}))
    for sections in itertools.product(*FORMS.values()):
        settings = usual.model_copy(update=dict(zip(FORMS, sections, strict=True)))
        with suppress(UserError):  # some combinations are incompatible
            check_parts(settings)
            trials |= trials_of(settings)
    return trials


def all_digests() -> dict[str, str]:
    files = source_edits.FEATURES + source_edits.TRAINING + POST_HOC_FILES + BLOCKS_FILES
    return {file: source_edits.code_digest(file) for file in files}


if __name__ == "__main__":
    UNEDITED.write_text(json.dumps(all_trials(), indent=1, sort_keys=True) + "\n")
    source_edits.UNEDITED.write_text(json.dumps(all_digests(), indent=1, sort_keys=True) + "\n")
