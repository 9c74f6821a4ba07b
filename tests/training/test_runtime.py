import types

import numba

from vinn_cli.training import runtime


def test_compiling_is_announced_once_and_left_out_of_a_timing(monkeypatch):
    notices = []
    monkeypatch.setattr(runtime.log, "info", notices.append)
    monkeypatch.setattr(runtime, "time", types.SimpleNamespace(perf_counter=lambda: 0.0))
    kernel = numba.njit(lambda x: x + 1)
    with runtime.computing(threads=1):
        # The clock stands still, so all that shows is the time taken off for compiling.
        assert runtime.timed(lambda: kernel(1) + kernel(1.5))[1] < 0
        assert runtime.timed(lambda: kernel(2)) == (3, 0)
    assert len(notices) == 1
