"""Picks the command, and turns the faults that users can cure into short messages."""

import logging
import sys
from collections.abc import Sequence
from importlib import import_module

from anerf.errors import AnerfError, FailedRun
from anerf.runs.process import lasting_imports, prepare_for_torch
from anerf.version import __version__

# Each is a module here with `run(arguments)`, imported only when asked for: torch takes seconds to load.
COMMANDS = {
    "train": "train on a capture (the demo scene if none is given), extract the surface and score it",
    "check": "read a capture, say what it holds, draw it, and name its faults",
    "markers": "write a page of markers to print, which give a capture its poses",
    "eval": "score a run again, or any cloud or mesh against another",
    "export": "write a run's object as a closed solid, to print or measure",
    "render": "write off, on, depth and normal images from a run, or a video of them",
    "synth": "path-trace a capture, with its true surface",
    "sweep": "run a study's grid of runs, and write its tables and plots",
}
_MULTIRUN = {"-m", "--multirun"}


def main(arguments: Sequence[str] | None = None) -> int:
    command, *overrides = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command in ("-h", "--help"):
        print(_usage())
        return 0
    if command == "--version":
        print(f"anerf {__version__}")
        return 0
    if command not in COMMANDS:
        print(f"anerf: there is no command {command!r}\n\n{_usage()}", file=sys.stderr)
        return 2
    _show_progress_messages()
    prepare_for_torch()
    try:
        if {"-h", "--help"} & set(overrides):
            print(import_module("anerf.cli.help").command_help(command, COMMANDS[command], overrides))
            return 0
        is_multirun = command == "train" and not _MULTIRUN.isdisjoint(overrides)
        with lasting_imports():
            module = import_module(f"anerf.cli.{'sweep' if is_multirun else command}")
        if is_multirun:
            module.multirun([word for word in overrides if word not in _MULTIRUN])
        else:
            module.run(overrides)
    except FailedRun:  # The command has printed its verdict.
        return FailedRun.EXIT_STATUS
    except AnerfError as error:
        print(f"anerf: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # Whoever was reading has had enough.
        return 1
    except OSError as error:
        where = f"cannot use {error.filename}: {error.strerror}" if error.filename else error
        print(
            f"anerf: {where}: check the path, its permissions and the disk, or give another out=",
            file=sys.stderr,
        )
        return 1
    except KeyboardInterrupt:
        print("anerf: interrupted; the same command carries on from what was saved", file=sys.stderr)
        return 130
    return 0


def _usage() -> str:
    commands = "\n".join(f"  {name:8}{summary}" for name, summary in COMMANDS.items())
    return f"usage: anerf COMMAND [key=value ...]\n\n{commands}\n\n`anerf COMMAND --help` lists the keys."


def _show_progress_messages() -> None:
    logger = logging.getLogger("anerf")
    logger.handlers = [logging.StreamHandler(sys.stderr)]
    logger.setLevel(logging.INFO)
    logger.propagate = False
