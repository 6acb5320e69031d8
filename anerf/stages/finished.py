"""Whether a run has anything left to do. This needs no torch, and decodes no image."""

import logging
from typing import Any

from anerf.capture.config import DataConfig
from anerf.capture.fingerprint import fingerprint
from anerf.capture.of_run import capture_to_train_on
from anerf.runs.folder import RunFolder
from anerf.runs.origin import UNRECORDED
from anerf.runs.settings import is_circumstance, typed_config
from anerf.runs.source import anerf_code

logger = logging.getLogger(__name__)


def finished_metrics(folder: RunFolder, config: dict[str, Any], source: str | None) -> dict[str, Any] | None:
    """The results in `folder`, if they are of this config, model and capture. If not, training says why."""
    metrics = folder.stored_metrics()
    origin = metrics.get("origin")
    if not origin or origin["source"] != source or not folder.is_finished(config["train"]["steps"]):
        return None
    if folder.differences(config, is_circumstance):
        return None
    data = typed_config(DataConfig, config["data"], "data.")
    assert data.path is not None
    capture = capture_to_train_on(folder.path, data.path, data, needs_on=config["model"]["active"])
    if fingerprint(capture) != origin["capture"]:
        return None
    with folder.locked():
        return announced(folder)


def announced(folder: RunFolder) -> dict[str, Any]:
    """A finished run's metrics, with a line that says that they are not new."""
    metrics = folder.stored_metrics()
    versions = metrics["origin"]["anerf"] if metrics.get("origin") else [UNRECORDED]
    logger.info("%s is finished; `anerf eval run=` scores it again", folder.path)
    if versions != [anerf_code()]:
        logger.warning(
            "anerf %s made it, and this is %s: give another out= to train with this code",
            " and ".join(versions),
            anerf_code(),
        )
    return metrics
