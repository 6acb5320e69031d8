"""`anerf render`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from anerf.capture.types import Split
from anerf.configs import load_config
from anerf.configs.arguments import quote_paths
from anerf.errors import AnerfError, require
from anerf.pipeline import render_run
from anerf.runs.folder import RunFolder
from anerf.stages.fitting import load_run
from anerf.stages.hardware import Hardware
from anerf.stages.orbit import OrbitConfig, write_orbit

PATH_KEYS = ("run", "plugin", "data.path", "out")


@dataclass(frozen=True)
class RenderedData:
    path: Path | None
    downscale: int | None


@dataclass(frozen=True)
class RenderConfig(Hardware):
    run: Path | None
    plugin: Path | None
    split: Split
    path: Literal["orbit"] | None
    orbit: OrbitConfig
    data: RenderedData
    out: Path | None


def run(arguments: Sequence[str]) -> None:
    config = load_config(RenderConfig, "render", quote_paths(arguments, PATH_KEYS))
    if config.run is None:
        raise AnerfError("say which run to render, with run=RUN")
    require(config.data.downscale is None or config.data.downscale >= 1, "data.downscale must be 1 or more")
    if config.path == "orbit":
        out = config.out or config.run / "renders" / "orbit.mp4"
        write_orbit(load_run(RunFolder(config.run), config, config.plugin).model, config.orbit, out)
        print(out)
        return
    print(
        render_run(
            config.run,
            config.split,
            config.data.downscale,
            config.data.path,
            config.out,
            config,
            config.plugin,
        )
    )
