"""What each cached thing depends on, and the short name that follows from it."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

from anerf.synthesis.recipe import Recipe

# Raise this with any change to this package that changes what a recipe gives.
RENDERER_VERSION = 1

Light = Literal["ambient", "projector"]


def description(recipe: Recipe) -> dict[str, Any]:
    """All that decides the capture's files, as plain data. A user's file counts by content, not by name."""
    values = asdict(recipe) | {"renderer_version": RENDERER_VERSION}
    del values["out"], values["threads"], values["variant"]
    return json.loads(json.dumps(values, default=content_hash))


def capture_key(recipe: Recipe) -> str:
    return _short_hash(description(recipe))


def light_key(recipe: Recipe, light: Light) -> str:
    """Leaves out what is applied after tracing, and for the ambient light all about the projector."""
    values = description(recipe)
    del values["sensor"], values["ambient"], values["rig"]["layout"]
    if light == "ambient":
        del values["pattern"], values["rig"]["baseline"]
    return f"{light}-{_short_hash(values)}"


def _short_hash(values: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def content_hash(path: Path) -> str:
    with path.open("rb") as file:
        return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
