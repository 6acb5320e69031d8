from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from anerf.cli.check import PATH_KEYS, CheckConfig
from anerf.cli.main import COMMANDS, main
from anerf.configs import load_config
from anerf.configs.arguments import quote_paths
from anerf.version import __version__


def parsed(*arguments):
    return load_config(CheckConfig, "check", quote_paths(arguments, PATH_KEYS))


@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.text(" ,()[]{}=#&'\"\\$é猫1_:*?", max_size=8).map("a{}".format))
@example("2024_01_05")
@example("1e3")
@example("true")
@example("Mes scans/éléphant, vue (2)")
@example("it's ${HOME}\\")
@example("\\${a}")
def test_a_path_stays_as_typed(name):
    config = parsed(f"data.path={name}", f"data.calibration={name}", f"out={name}")
    assert config.data.path == config.data.calibration == config.out == Path(name).resolve()


def test_hydras_own_syntax_still_works():
    config = parsed("data.path='a,b'", "out=null", "data.views=[0,2]")
    assert (config.data.path.name, config.out, config.data.views) == ("a,b", None, [0, 2])


@pytest.mark.parametrize("command", ["train", "check"])
def test_help_lists_the_data_keys(capsys, command):
    assert main([command, "--help"]) == 0
    printed = capsys.readouterr().out
    assert COMMANDS[command] in printed and "ignore_checks:" in printed


@pytest.mark.parametrize("model", ["surface", "paper"])
def test_help_shows_the_chosen_models_steps(capsys, model):
    assert main(["train", f"model={model}", "--help"]) == 0
    steps = [line.split()[1] for line in capsys.readouterr().out.splitlines() if line.startswith("  steps:")]
    assert len(steps) == 2 and steps[0] == steps[1]


def test_the_version_is_printed(capsys):
    assert main(["--version"]) == 0 and capsys.readouterr().out == f"anerf {__version__}\n"
