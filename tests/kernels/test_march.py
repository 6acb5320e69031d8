import pytest
import torch
from torch.testing import assert_close

from anerf.kernels.cases import CASES
from anerf.kernels.march import EMPTY, march


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_samples_skip_what_is_empty_and_what_is_hidden(backend, device):
    grid = torch.full((20, 3, 3), EMPTY)
    grid[2:4, 0], grid[10:, 0] = 0.0, 3.0
    # Through a haze and into a wall; through nothing; and past the grid.
    origins = torch.tensor([[-5, 0.5, 0.5], [-5, 2.5, 0.5], [-5, 9.0, 0.5]])
    directions, offsets = torch.tensor([[1.0, 0, 0]] * 3), torch.full((3,), 0.5)
    near, far = torch.tensor([5.0, 5, 5]), torch.tensor([25.0, 25, -1])
    inputs = (x.to(device) for x in (grid, origins, directions, near, far, offsets))
    distances, spacings = march(*inputs, 8, backend)
    assert spacings.tolist() == [0.5, 0, 0]
    assert (distances[0] - 5).tolist() == [2.25, 2.75, 3.25, 3.75, 10.25, 10.75, 11.25, 11.75]
    assert (distances[1:] == 5).all()


@pytest.mark.parametrize("samples", [3, 16])
def test_kernel_matches_twin(samples, device):
    torch.manual_seed(0)
    *inputs, _ = CASES["march"].inputs()
    kernel = [x.cpu() for x in march(*(x.to(device) for x in inputs), samples, "numba")]
    assert (kernel[1] > 0).sum() > 100
    assert_close(kernel, list(march(*inputs, samples, "torch")), atol=1e-4, rtol=0)
