import numpy as np
import pytest
import trimesh

from anerf.evaluation import ScoringProtocol
from anerf.geometry.camera import Camera, Intrinsics, look_at
from anerf.geometry.surface import Surface


@pytest.fixture
def quick():
    return ScoringProtocol(min_samples=10_000, max_samples=10_000)


@pytest.fixture
def sphere():
    def make(radius, subdivisions=4):
        ball = trimesh.creation.icosphere(subdivisions, radius)
        return Surface(np.array(ball.vertices), np.array(ball.faces))

    return make


@pytest.fixture
def square():
    def make(half_width, height=0.0):
        corners = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]) * half_width + [0, 0, height]
        return Surface(corners, np.array([[0, 1, 2], [0, 2, 3]]))

    return make


@pytest.fixture
def camera_at():
    def make(*position, target=(0, 0, 0)):
        pose = look_at(np.array(position, float), np.array(target, float), up=(0, 1, 0))
        return Camera(Intrinsics(60, 70, 30, 26, 64, 48), pose)

    return make
