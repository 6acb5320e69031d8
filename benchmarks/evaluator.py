"""The evaluator's speed beside Open3D's, and its peak memory, on clouds of two unit spheres.

python benchmarks/evaluator.py speed [POINTS]    the paper's protocol, 2 million points a cloud
python benchmarks/evaluator.py memory [POINTS]   all of `anerf eval`, 20 million points a file
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from jaxtyping import Float

from anerf.evaluation import ScoringProtocol, require_open3d
from anerf.evaluation.metrics import paper_metrics
from anerf.formats.writing import write_ply
from anerf.geometry.sampling import unit
from anerf.geometry.surface import Surface

Points = Float[np.ndarray, "n 3"]

PROTOCOL = ScoringProtocol()
RADII = (1.001, 1.0)
REPEATS = 3
LEAST_SPEEDUP = 2
MOST_GIGABYTES = 4


def sphere(count: int, seed: int) -> Surface:
    directions = unit(np.random.default_rng(seed).normal(size=(count, 3)))
    return Surface(RADII[seed] * directions, normals=directions.astype(np.float32))


def with_anerf(predicted: Points, true: Points) -> list[float]:
    return list(paper_metrics(predicted, true, PROTOCOL.voxel, PROTOCOL.thresholds).values())


def with_open3d(predicted: Points, true: Points) -> list[float]:
    open3d = require_open3d()
    a, b = (
        open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points)).voxel_down_sample(PROTOCOL.voxel)
        for points in (predicted, true)
    )
    there, back = np.asarray(a.compute_point_cloud_distance(b)), np.asarray(b.compute_point_cloud_distance(a))
    return [
        500 * (there.mean() + back.mean()),
        *(100 * (there < limit).mean() for limit in PROTOCOL.thresholds),
    ]


def speed(count: int = 2_000_000) -> bool:
    require_open3d()
    clouds = sphere(count, 0).points, sphere(count, 1).points
    methods = {"anerf": with_anerf, "Open3D": with_open3d}
    seconds, answers = dict.fromkeys(methods, np.inf), {}
    for name in list(methods) * REPEATS:
        started = time.perf_counter()
        answers[name] = methods[name](*clouds)
        seconds[name] = min(seconds[name], time.perf_counter() - started)
    for name in methods:
        print(f"{name:7}{seconds[name]:6.2f} s (best of {REPEATS})   chamfer_mm {answers[name][0]:.9f}")
    speedup = seconds["Open3D"] / seconds["anerf"]
    same = np.allclose(answers["anerf"], answers["Open3D"], rtol=1e-9)
    print(f"{speedup:.1f} times as fast, with {'the same' if same else 'ANOTHER'} answer")
    return same and speedup >= LEAST_SPEEDUP


def memory(count: int = 20_000_000) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        for seed, name in enumerate(("pred.ply", "truth.ply")):
            write_ply(Path(folder, name), sphere(count, seed))
        command = [str(Path(sys.executable).with_name("anerf")), "eval", "pred=pred.ply", "truth=truth.ply"]
        started = time.perf_counter()
        subprocess.run([*command, "out=scores"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        seconds = time.perf_counter() - started
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    gigabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * bytes_per_unit / 1e9
    print(f"two files of {count:,} points with normals: {gigabytes:.2f} GB at the peak, {seconds:.0f} s")
    return gigabytes <= MOST_GIGABYTES


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=["speed", "memory"])
    parser.add_argument("points", type=int, nargs="?")
    arguments = parser.parse_args()
    measure = speed if arguments.measure == "speed" else memory
    sys.exit(0 if (measure(arguments.points) if arguments.points else measure()) else 1)
