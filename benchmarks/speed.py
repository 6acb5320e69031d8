"""Where the time goes, side by side in one run. Run it on a quiet machine.

python -m benchmarks.speed [FOLDER] [--device cuda] [--parts steps kernels ...] [--against REVISION ...]

FOLDER is a capture, or holds d415/carved and desk/drill: `command` then times both, and the other parts the
first. Without it, the demo scene is rendered. Where Open3D is missing, the surfaces are written but not
scored: `anerf eval pred=OUT/surfaces truth=CAPTURE/truth.ply data.path=CAPTURE out=DIR` does that elsewhere.
"""

import argparse
import platform
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any

import torch

from anerf.capture.reading import find_capture
from anerf.configs import load_config
from anerf.evaluation import ScoringProtocol, score
from anerf.formats.reading import read_surface
from anerf.formats.writing import write_ply
from anerf.preflight.stage import LoadedCapture
from anerf.results.level_set import extract_level_set
from anerf.stages.config import TrainConfig
from anerf.stages.fitting import new_scene
from anerf.stages.hardware import ALL_THREADS
from anerf.training.loop import Trainer
from anerf.training.surface.model import SurfaceModel
from benchmarks.commands import ROOT, anerf, print_header, print_row, train
from benchmarks.kernels import print_kernels
from benchmarks.wide import print_commands

CAN_SCORE = find_spec("open3d") is not None
THRESHOLDS_MM = (0.5, 0.2, 0.15)
STAGES = ("load", "set-up", "train", "extract", "assess", "score")
WARM_UP = ("train.steps=20", "score.train_views=1", "protocol.min_samples=1000")
CASES = [
    ("d415/carved", []),
    ("desk/drill", ["data.masks=false"]),
    ("desk/drill", ["data.masks=false", "quality=draft"]),
]


@dataclass(frozen=True)
class Bench:
    cases: list[tuple[Path, list[str]]]  # Captures, each with its keys.
    device: str
    out: Path
    against: list[str]
    recordings: list[Path]

    @property
    def capture(self) -> Path:
        return self.cases[0][0]

    @property
    def overrides(self) -> list[str]:
        return [f"device={self.device}", f"score.truth={CAN_SCORE}"]

    def trainer(self, *overrides: str) -> tuple[TrainConfig, Trainer]:
        config = load_config(TrainConfig, "train", [f"threads={ALL_THREADS}", *self.overrides, *overrides])
        device = config.prepare()
        _, views, scene = new_scene(
            config, LoadedCapture.of(find_capture(self.capture), config.data, config.model.active)
        )
        torch.manual_seed(0)
        model = config.method.build(scene, config.backend, device)
        config.method.initialise(model, views)
        return config, Trainer(model, config.method.objective(model, views, 0), config.train.steps, 0)


def seconds_per_step(trainer: Trainer, seconds: float) -> float:
    """From the middle of the schedule, where every part learns. Each step waits for its loss."""
    trainer.step = trainer.steps // 2
    vars(trainer.objective)["effort"] = lambda _: 1  # An untrained model would ask for more.
    steps = trainer.run()
    list(islice(steps, 3))  # They compile, and record a GPU's first graph.
    start, first = time.perf_counter(), trainer.step
    while next(steps, None) and time.perf_counter() - start < seconds:
        pass
    return (time.perf_counter() - start) / (trainer.step - first)


def steps(bench: Bench) -> None:
    print_header("model", "ms a step", "rays a second", "times the paper's", "on a GPU, without a graph")
    baseline = None
    for overrides in (
        "model=paper",
        "model=activenerf backend=torch",
        "model=activenerf",
        "model=neus",
        "model=surface backend=torch",
        "model=surface",
        "model=surface quality=high",
    ):
        config, trainer = bench.trainer(*overrides.split())
        seconds, plain = seconds_per_step(trainer, 1.5), None
        if trainer.replayer and trainer.replayer.replays:
            trainer.replayer = None
            plain = 1000 * seconds_per_step(trainer, 0.5)
        rate = vars(config.model)["rays"] / seconds
        baseline = baseline or rate
        print_row([f"`{overrides}`", 1000 * seconds, rate, rate / baseline, plain])


def threads(bench: Bench) -> None:
    """One thread and all of them take turns, so that both meet the same swings of the machine."""
    trainer = bench.trainer()[1]
    remaining = trainer.run()
    list(islice(remaining, trainer.steps // 2))
    seconds: dict[int, list[float]] = {1: [], ALL_THREADS: []}
    for count in [*seconds] * 10:
        torch.set_num_threads(count)
        start = time.perf_counter()
        taken = len(list(islice(remaining, trainer.steps // 50)))
        seconds[count].append((time.perf_counter() - start) / taken)
    print_header("threads", "ms a surface step", "speed-up")
    for count, times in seconds.items():
        print_row([count, 1000 * median(times), median(seconds[1]) / median(times)])


def kernels(bench: Bench) -> None:
    print_kernels(load_config(TrainConfig, "train", [f"threads={ALL_THREADS}", *bench.overrides]).prepare())


def convergence(bench: Bench) -> None:
    """The default schedule, scored twenty times on the way. The clock stops for that."""
    capture = find_capture(bench.capture)
    cameras = [view.camera for view in capture.splits["train"]]
    truth = read_surface(capture.truth) if capture.truth and CAN_SCORE else None
    seconds_per_step(bench.trainer()[1], 0)  # Compiles.
    trainer, seconds = bench.trainer()[1], 0.0
    reached: dict[float, tuple[int, float]] = {}
    model, remaining = trainer.model, trainer.run()
    assert isinstance(model, SurfaceModel)
    (bench.out / "surfaces").mkdir()
    while trainer.step < trainer.steps and len(reached) < len(THRESHOLDS_MM):
        start = time.perf_counter()
        list(islice(remaining, trainer.steps // 20))
        seconds += time.perf_counter() - start
        mesh = extract_level_set(model.shape(), model.scene.bounds, cameras, 1)
        write_ply(bench.out / "surfaces" / f"step-{trainer.step:05}-{seconds:.2f}s.ply", mesh)
        if truth is not None:
            quick = ScoringProtocol(min_samples=50_000, max_samples=50_000, voxel=0.02)
            error = score(mesh, truth, quick, cameras=cameras).metrics["surface_mm"]
            reached = {mm: (trainer.step, seconds) for mm in THRESHOLDS_MM if error <= mm} | reached
    if truth is None:
        print(f"\nTrained for {seconds:.1f} s. Its surfaces are in {bench.out / 'surfaces'}, unscored.")
        return
    print_header("surface_mm", "first at step", "seconds of training")
    for mm in THRESHOLDS_MM:
        print_row([mm, *reached.get(mm, ("never", None))])


def command(bench: Bench) -> None:
    """The whole of `anerf train`: with nothing compiled, then cached, and beside other revisions."""
    with tempfile.TemporaryDirectory() as cache:
        arguments = "train", f"data.path={bench.capture}", *bench.overrides, *WARM_UP
        cold, warm = (
            anerf(*arguments, f"out={bench.out / name}", variables={"NUMBA_CACHE_DIR": cache}).seconds
            for name in ("cold", "warm")
        )
    helped = anerf("--help").seconds
    print(f"\nThe first run compiles for {cold - warm:.1f} s. `anerf --help` takes {helped:.2f} s.")
    sources = {"this": ROOT} | {revision: checked_out(revision, bench.out) for revision in bench.against}
    print_header("`anerf train`", "revision", "seconds", "import, report", *STAGES, "GB", "surface_mm")
    measured: dict[tuple[object, ...], dict[str, Any]] = {}
    for number, (capture, keys) in enumerate(bench.cases):
        # This revision runs before and after each other one, since the machine's speed drifts.
        for turn, name in enumerate(["this", *(one for other in bench.against for one in (other, "this"))]):
            source, out = sources[name], bench.out / f"run-{number}-{turn}"
            # Another revision is a baseline, so it runs at its defaults, and once for each input.
            own = (
                [*keys, *bench.overrides]
                if source == ROOT
                else [key for key in keys if key.startswith("data.")]
            )
            if (run := (turn, capture, *own)) not in measured:
                if turn == 0 or source != ROOT:  # Fills the caches of kernels and of files.
                    train(capture, out.with_name(f"{out.name}-warm-up"), *own, *WARM_UP, source=source)
                measured[run] = train(capture, out, *own, source=source)
            print_run(" ".join([capture.name, *(key for key in keys if key in own)]), name, measured[run])


def checked_out(revision: str, out: Path) -> Path:
    archive = subprocess.run(["git", "archive", revision], cwd=ROOT, capture_output=True, check=True)
    (out / "revision.tar").write_bytes(archive.stdout)
    shutil.unpack_archive(out / "revision.tar", out / revision, filter="data")
    return out / revision


def print_run(case: str, revision: str, metrics: dict[str, Any]) -> None:
    parts, total = metrics["seconds"] | {"train": metrics["train_seconds"]}, metrics["command_seconds"]
    split = [parts.get(stage, 0.0) for stage in STAGES]
    print_row(
        [
            case,
            revision,
            total,
            total - sum(split),
            *split,
            metrics["peak_memory_gb"],
            metrics.get("surface_mm"),
        ]
    )


def wide(bench: Bench) -> None:
    if CAN_SCORE and find_spec("mitsuba"):
        print_commands(bench.capture, bench.recordings, bench.out, bench.device)
    else:
        print("\nThe other commands are not timed: they need Open3D and Mitsuba.")


PARTS = {part.__name__: part for part in (steps, threads, kernels, convergence, command, wide)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--against", nargs="+", default=[], help="git revisions whose command is timed too")
    parser.add_argument("--recordings", nargs="+", type=Path, default=[], help="for `wide` to train on")
    parser.add_argument("--out", type=Path, help="a new folder for the runs and surfaces")
    options = parser.parse_args()
    out = options.out or Path("runs", time.strftime("speed-%Y%m%d-%H%M%S"))
    out.mkdir(parents=True)
    folder = (options.folder or Path(anerf("synth", "preset=demo").printed.strip())).resolve()
    cases = [(folder / name, keys) for name, keys in CASES if (folder / name).is_dir()]
    bench = Bench(cases or [(folder, [])], options.device, out.resolve(), options.against, options.recordings)
    on_gpu = options.device != "cpu" and torch.cuda.is_available()
    hardware = torch.cuda.get_device_name() if on_gpu else f"{platform.machine()} CPU"
    print(f"{bench.capture.name} on {hardware}, {ALL_THREADS} threads, torch {torch.__version__}")
    for part in options.parts:
        PARTS[part](bench)


if __name__ == "__main__":
    main()
