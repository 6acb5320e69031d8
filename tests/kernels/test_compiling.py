import torch

from anerf.kernels.compiling import rehearsal
from anerf.kernels.texture import scatter_to_texture


def test_a_rehearsal_runs_nothing_and_leaves_kernels_working():
    image = torch.zeros(5, 5)
    arguments = 1, image, torch.full((1, 2), 2.0), torch.ones(1)
    with rehearsal():
        scatter_to_texture(*arguments)
    assert not image.any()
    scatter_to_texture(*arguments)
    assert image.sum() == 1
