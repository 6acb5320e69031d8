"""What an installed anerf holds, and what it loads."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from anerf.cli.main import COMMANDS, main

ROOT = Path(__file__).parents[1]


def python(code, **options):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True, **options
    ).stdout


def test_a_wheel_holds_every_file_and_works_from_anywhere(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "anerf", source / "anerf", ignore=shutil.ignore_patterns("__pycache__"))
    wanted = {path.relative_to(source).as_posix() for path in source.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    python("import setuptools.build_meta as backend; backend.build_wheel('..')", cwd=source)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert wanted <= set(archive.namelist())
        archive.extractall(tmp_path / "site")
    code = (
        "import sys; sys.path.insert(0, 'site'); import anerf.configs as c, anerf.synthesis.recipe as r;"
        "print(c.__file__, c.load_config(r.Recipe, 'synth', ['rig=nerf']).rig.width)"
    )
    assert python(code, cwd=tmp_path).split() == [str(tmp_path / "site/anerf/configs/__init__.py"), "800"]


@pytest.mark.parametrize(
    ("module", "absent"),
    [("anerf.cli.main", "torch numpy hydra"), ("anerf.cli.train", "open3d mitsuba wandb numba")],
)
def test_heavy_libraries_load_only_when_needed(module, absent):
    assert not set(absent.split()) & set(python(f"import sys, {module}; print(*sys.modules)").split())


@pytest.mark.parametrize("command", COMMANDS)
def test_help_lists_the_keys(command, capsys):
    assert main([command, "--help"]) == 0
    assert "\nout: " in capsys.readouterr().out
