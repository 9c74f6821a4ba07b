"""A stored model and the settings to use it with. It needs no torch until it is loaded."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from vinn_cli.config.settings import ModelSettings
from vinn_cli.runs.vinn_file import Stored

if TYPE_CHECKING:
    from vinn_cli.model.storage import Loaded


class StoredRun(NamedTuple):
    source: Stored
    settings: ModelSettings
    trusted: bool

    @contextmanager
    def loaded(self) -> Iterator["Loaded"]:
        from vinn_cli.evaluation.language_model import ready_to_decode
        from vinn_cli.model.runtime import computing
        from vinn_cli.model.storage import load

        with computing(self.settings.trainer.threads):
            yield ready_to_decode(load(self.source, self.settings, self.trusted), self.source)
