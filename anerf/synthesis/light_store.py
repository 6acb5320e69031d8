"""Traced radiance, kept view by view: the slow part, which is resumed and shared between recipes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from jaxtyping import Float
from tqdm import tqdm

from anerf.errors import AnerfError
from anerf.runs.files import atomic_path
from anerf.synthesis.locks import locked
from anerf.synthesis.poses import Station
from anerf.synthesis.tracer import Tracer

BRIGHTEST = float(np.finfo(np.float16).max)


@dataclass(frozen=True)
class LightStore:
    folder: Path

    def fill(self, stations: Sequence[Station], make_tracer: Callable[[], Tracer], label: str) -> None:
        """Traces the views that are not here yet."""
        with locked(self.folder):
            missing = [station for station in stations if not self._path(station).exists()]
            if not missing:
                return
            tracer, done = make_tracer(), len(stations) - len(missing)
            for station in tqdm(missing, label, len(stations), initial=done, unit="view"):
                radiance = tracer.radiance(station).clip(0, BRIGHTEST).astype(np.float16)
                with atomic_path(self._path(station)) as path:
                    np.savez_compressed(path, radiance=radiance)

    def read(self, station: Station) -> Float[np.ndarray, "height width"]:
        path = self._path(station)
        try:
            with path.open("rb") as file:
                return np.load(file)["radiance"].astype(np.float32)
        except (BadZipFile, EOFError, ValueError) as error:
            raise AnerfError(f"{path} is damaged: delete it, and it will be traced again") from error

    def _path(self, station: Station) -> Path:
        return self.folder / f"{station.name}.npz"
