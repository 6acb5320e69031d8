"""From points and distances, in metres, to named figures. docs/evaluation.md has the formulas."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from anerf.evaluation.neighbours import CloudIndex
from anerf.evaluation.voxels import voxel_means
from anerf.geometry.surface import Surface

Distances = Float[np.ndarray, "_"]


def paper_metrics(
    predicted: Float[np.ndarray, "n 3"],
    true: Float[np.ndarray, "m 3"],
    voxel: float,
    thresholds: Sequence[float],
) -> dict[str, float]:
    """The ActiveNeRF paper's protocol: nearest neighbours between two voxel-downsampled clouds."""
    predicted, true = voxel_means(predicted, voxel), voxel_means(true, voxel)
    to_truth = CloudIndex(Surface(true)).distances(predicted)
    to_prediction = CloudIndex(Surface(predicted)).distances(true)
    shares = {f"p_{_in_mm(limit)}": percent_within(to_truth, limit) for limit in thresholds}
    return {"chamfer_mm": 500 * float(to_truth.mean() + to_prediction.mean()), **shares}


def distance_metrics(
    accuracy: Distances, completeness: Distances, thresholds: Sequence[float]
) -> dict[str, float]:
    """`accuracy` holds the distances from the prediction to the truth, `completeness` the other way."""
    figures = {}
    squared_mm2, maxima_mm, percentiles_mm = [], [], []
    for name, distances in (("accuracy", accuracy), ("completeness", completeness)):
        median, percentile, maximum = 1000 * np.percentile(distances, [50, 95, 100])
        squared_mm2.append(1e6 * np.square(distances).mean())
        percentiles_mm.append(percentile)
        maxima_mm.append(maximum)
        figures[f"{name}_mm"] = 1000 * distances.mean()
        figures[f"{name}_median_mm"] = median
        figures[f"{name}_rmse_mm"] = np.sqrt(squared_mm2[-1])
    figures["squared_chamfer_mm2"] = sum(squared_mm2)
    figures["hausdorff_mm"] = max(maxima_mm)
    figures["hausdorff95_mm"] = max(percentiles_mm)
    for limit in thresholds:
        precision, recall = percent_within(accuracy, limit), percent_within(completeness, limit)
        figures[f"precision_{_in_mm(limit)}"] = precision
        figures[f"recall_{_in_mm(limit)}"] = recall
        figures[f"fscore_{_in_mm(limit)}"] = f_score(precision, recall)
    return {key: float(value) for key, value in figures.items()}


def percent_within(distances: Distances, limit: float) -> float:
    return 100 * int(np.count_nonzero(distances < limit)) / len(distances)


def f_score(precision: float, recall: float) -> float:
    return 2 * precision * recall / (precision + recall) if precision + recall else 0.0


def _in_mm(metres: float) -> str:
    return f"{1000 * metres:g}mm"


def least_certain_ratio(errors: Float[np.ndarray, "n"], uncertainty: Float[np.ndarray, "n"]) -> float:
    """The mean error of the least certain tenth, over that of all: 1 by chance, and 10 at most."""
    tenth = -(-len(errors) // 10)
    return float(errors[np.argpartition(uncertainty, -tenth)[-tenth:]].mean() / max(errors.mean(), 1e-30))
