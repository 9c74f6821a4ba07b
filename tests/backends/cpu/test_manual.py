import re

from helpers import ROOT

PAGE = ROOT / "docs/development/kernels.md"


def test_the_worked_example_runs(capsys):
    exec(re.search(r"```python\n(.*?)```", PAGE.read_text(), re.S)[1], {"__name__": "example"})
    assert "times as fast" in capsys.readouterr().out
