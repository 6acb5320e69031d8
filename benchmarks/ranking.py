"""How chamfer_mm and shared_chamfer_mm rank meshes of known error, and what the second costs.

python -m benchmarks.ranking
"""

import time

import numpy as np
import trimesh

from anerf.evaluation import ScoringProtocol, score
from anerf.evaluation.shared_grid import shared_chamfer
from anerf.geometry.sampling import sample_surface_independently
from anerf.geometry.surface import Surface

# Millimetres: by which the whole ball is too large, and by which one vertex at each lowest point stands out.
CASES = [(0.03, 1.5), (0.1, 0.0), (0.2, 0.7), (0.4, 0.0), (0.8, 2.2)]
FIGURES = ("surface_mm", "chamfer_mm", "shared_chamfer_mm")


def ball(radius: float, swelling_mm: float = 0.0, spike_mm: float = 0.0) -> Surface:
    mesh = trimesh.creation.icosphere(5, radius + swelling_mm / 1000)
    points = np.array(mesh.vertices)
    points[points.argmin(0), range(3)] -= spike_mm / 1000
    return Surface(points, np.array(mesh.faces))


def figures(protocol: ScoringProtocol, radius: float = 0.08) -> list[list[float]]:
    scores = (score(ball(radius, *case), ball(radius), protocol).metrics for case in CASES)
    return [[metrics[name] for name in FIGURES] for metrics in scores]


def seconds(radius: float, *counts: int) -> float:
    predicted, true = (sample_surface_independently(ball(radius), n, n).points for n in counts)
    started = time.process_time()
    shared_chamfer(predicted, true, ScoringProtocol().voxel, chamfer=0)
    return time.process_time() - started


if __name__ == "__main__":
    print("swelling_mm", "spike_mm", *FIGURES)
    for case, row in zip(CASES, figures(ScoringProtocol()), strict=True):
        print(*case, *(f"{figure:.3f}" for figure in row))
    print(f"a 16 cm ball: {seconds(0.08, 200_000, 300_000):.2f} s")
    print(f"a 1.6 m ball: {seconds(0.8, 1_999_999, 2_000_000):.2f} s")
