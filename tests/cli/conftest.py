import pytest

from anerf.cli.main import main
from tests.tiny import write_ball


@pytest.fixture
def ball(tmp_path, monkeypatch):
    """Also makes its folder the working one."""
    monkeypatch.chdir(tmp_path)
    return write_ball(tmp_path / "ball")


@pytest.fixture
def anerf(capfd):
    """Gives all that the command said."""

    def run(*arguments, fails=False):
        status = main([str(argument) for argument in arguments])
        said = "".join(capfd.readouterr())
        assert status == fails, said
        return said

    return run
