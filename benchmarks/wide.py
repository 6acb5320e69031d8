"""Times every command, on a usual input and on one ten times its size."""

import json
from collections.abc import Sequence
from pathlib import Path

from anerf.capture.projector import projector_position
from anerf.capture.reading import find_capture
from anerf.capture.types import ViewFiles
from benchmarks.commands import anerf, print_header, print_row


def print_commands(capture: Path, recordings: Sequence[Path], out: Path, device: str) -> None:
    """The large capture has each view ten times, as links."""
    files, on = find_capture(capture), f"device={device}"
    views, large = files.splits["train"], out / "ten-times"
    write_linked_capture(large, views * 10)
    if files.truth:
        (large / "truth.ply").symlink_to(files.truth)

    print_header("`anerf`", "input", "seconds", "longest silence", "GB")

    def timed(name: str, size: str, *arguments: str) -> None:
        command = anerf(*arguments)
        print_row([name, size, command.seconds, command.silence, command.gigabytes])

    for folder, times in ((capture, 1), (large, 10)):
        size, run = f"{times * len(views)} views", out / f"wide-{times}"
        timed("check", size, "check", f"data.path={folder}", f"out={run}-check")
        for name in ("train", "train, once finished"):
            timed(name, size, "train", f"data.path={folder}", f"out={run}", on)
        timed("eval run=", size, "eval", f"run={run}", on)
        timed("render", size, "render", f"run={run}", "split=train", on)
        timed("export", size, "export", f"run={run}", f"out={run}.stl", on)
        keys = "seed=5", f"views.train={3 * times}", "views.val=0", "views.test=0", "variant=auto"
        command = anerf("synth", *keys, variables={"ANERF_CACHE": f"{run}-cache"})
        print_row(["synth", f"{3 * times} views", command.seconds, command.silence, command.gigabytes])
    timed("render path=orbit", "a run", "render", f"run={run}", "path=orbit", on)
    timed("markers", "a page", "markers", f"out={out / 'markers.pdf'}")
    for number, recording in enumerate(recordings):
        size = f"a recording of {recording.stat().st_size / 1e9:.1f} GB"
        timed("train", size, "train", f"data.path={recording}", f"out={out}/recorded-{number}", on)
    timed(
        "sweep study=baseline quick=true",
        "6 runs",
        "sweep",
        "study=baseline",
        "quick=true",
        f"out={out}/sweep",
        on,
    )


def write_linked_capture(folder: Path, views: list[ViewFiles]) -> None:
    frames = []
    for index, view in enumerate(views):
        lens = view.camera.intrinsics
        frame = {"fl_x": lens.fx, "fl_y": lens.fy, "cx": lens.cx + 0.5, "cy": lens.cy + 0.5}
        links = {"file_path": view.off, "on_file_path": view.on, "mask_path": view.mask}
        for key, target in links.items():
            if target is not None:
                (folder / key).mkdir(parents=True, exist_ok=True)
                (folder / key / f"{index}{target.suffix}").symlink_to(target)
        paths = {key: f"{key}/{index}{target.suffix}" for key, target in links.items() if target}
        frames.append({**frame, **paths, "transform_matrix": view.camera.world_from_camera.tolist()})
    position = projector_position(views[0].camera, views[0].projector).tolist()
    transforms = {"poses": {"axes": "opencv"}, "projector_position": position, "frames": frames}
    (folder / "transforms.json").write_text(json.dumps(transforms))
