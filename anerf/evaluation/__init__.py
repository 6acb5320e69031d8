"""Scores for any cloud or mesh. Nothing here knows the model, or imports torch."""

from anerf.evaluation.files import score_files, score_folder
from anerf.evaluation.protocol import ScoringProtocol
from anerf.evaluation.scoring import Errors, Evaluation, score
from anerf.geometry.open3d_import import require_open3d

__all__ = [
    "Errors",
    "Evaluation",
    "ScoringProtocol",
    "require_open3d",
    "score",
    "score_files",
    "score_folder",
]
