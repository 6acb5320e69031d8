"""What runs stored by an older anerf need, to open and resume in this one."""

from copy import deepcopy
from typing import Any

# Keys that the released formats lack, each with the value under which such a run was made.
ADDED_SETTINGS: dict[str, Any] = {
    "data.orientation": "stored",
    "data.undo_applied_transform": False,
    "data.right": False,
}


def migrated_config(config: dict[str, Any]) -> dict[str, Any]:
    """Settings as they are stored in a checkpoint or in `config.yaml`, with every key of today."""
    config = deepcopy(config)
    for key, value in ADDED_SETTINGS.items():
        *groups, name = key.split(".")
        group = config
        for part in groups:
            group = group.setdefault(part, {})
        group.setdefault(name, deepcopy(value))
    return config
