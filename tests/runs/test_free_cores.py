from types import SimpleNamespace

import pytest

from anerf.runs import process


@pytest.mark.parametrize(("busy", "own", "free"), [(0, 0, 4), (4, 4, 4), (4, 2.9, 3), (4, 0.2, 1), (0, 2, 4)])
def test_only_other_processes_on_its_own_cores_take_any_away(monkeypatch, busy, own, free):
    """The last is a sandbox that reports no load at all."""
    clock = [0.0]

    def cpu_times(percpu):
        loads = [1, 1, *[busy / 4] * 4]
        return [SimpleNamespace(user=load * clock[0], nice=0, system=0) for load in loads]

    monkeypatch.setattr(process, "available_cores", lambda: [2, 3, 4, 5])
    monkeypatch.setattr(process.psutil, "cpu_times", cpu_times)
    times = SimpleNamespace(monotonic=lambda: clock[0], process_time=lambda: own * clock[0])
    monkeypatch.setattr(process, "time", times)
    cores = process.FreeCores()
    clock[0] = 1.0
    assert min(cores(), 4) == free
