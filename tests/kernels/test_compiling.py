"""What a launch accepts, and when compiled code is used again."""

import math
import subprocess
import sys

import pytest
import torch

from anerf.errors import AnerfError
from anerf.kernels import cpu, launch
from anerf.kernels.launch import gather_kernel, scatter_kernel

SOURCE = """
@device_function
def factor():
    return FACTORS[0]

@gather_kernel
def scale(n, values):
    values[n] *= factor()
"""


@pytest.fixture
def compiled(monkeypatch, tmp_path):
    """The programs that are compiled, with an empty cache."""
    programs, compile = [], cpu._compile
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(cpu, "_compile", lambda program: programs.append(program) or compile(program))
    return programs


def scaled_one(factor=2):
    module, values = {**vars(launch), "FACTORS": (factor, 3)}, torch.ones(1)
    exec(SOURCE, module)
    module["scale"](1, values)
    return values.item()


def test_the_cache_is_used_unless_it_is_damaged_or_a_helper_s_constant_changes(compiled, tmp_path):
    assert (scaled_one(), scaled_one(), len(compiled)) == (2, 2, 1)
    [file] = (tmp_path / "cache").iterdir()
    file.write_bytes(file.read_bytes()[:-9])
    assert (scaled_one(), scaled_one(), len(compiled)) == (2, 2, 2)
    assert (scaled_one(factor=5), len(compiled)) == (5, 3)


def test_a_cache_that_cannot_be_written_only_costs_time(compiled, tmp_path, caplog):
    (tmp_path / "cache").touch()
    assert scaled_one() == 2 and "NUMBA_CACHE_DIR" in caplog.text


def test_a_later_process_needs_no_compiler():
    code = "from anerf.kernels.cases import *; assert all(matches_twin(name, 'cpu') for name in CASES)"
    exec(code, {})
    subprocess.run([sys.executable, "-c", f"import sys; sys.modules['numba'] = None; {code}"], check=True)


@gather_kernel
def combine(n, negate, source, weight, shift, out):
    row = source[n]
    out[n] = (-weight if negate else weight) * (row[0] + source[n, 1]) + shift


@pytest.mark.parametrize("where", ["cpu", "simulated_gpu"])
def test_numbers_and_strided_tensors_arrive_whole(where, request):
    if where != "cpu":
        request.getfixturevalue(where)
    table, out = torch.arange(24.0).view(4, 6), torch.zeros(4, dtype=torch.int64)
    for source in (table, table.T[1:5, ::3]):
        combine(3, True, source, 2.0, -(2**40), out)
        assert out.tolist() == [*(-2 * source[:3, :2].sum(1).long() - 2**40).tolist(), 0]


def test_torch_s_threads_share_out_the_rows():
    @scatter_kernel
    def mark(n, first_row, end_row, rows):
        rows[first_row] = end_row

    rows, before = torch.zeros(6, dtype=torch.int64), torch.get_num_threads()
    torch.set_num_threads(3)
    mark(1, rows)
    torch.set_num_threads(before)
    assert rows.tolist() == [2, 0, 4, 0, 6, 0]


def test_tensors_on_two_devices_are_refused():
    with pytest.raises(ValueError, match="one device"):
        combine(1, True, torch.ones(1, 2), 2.0, 0, torch.zeros(1, device="meta"))


@pytest.mark.parametrize("where", ["cpu", "simulated_gpu"])
def test_a_function_that_only_numba_has_is_refused(where, request):
    def gamma(n, values):
        values[n] = math.gamma(values[n])

    if where != "cpu":
        request.getfixturevalue(where)
    with pytest.raises(AnerfError, match=r"gamma|Triton"):
        gather_kernel(gamma)(1, torch.ones(1))
