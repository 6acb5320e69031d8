import pytest

from anerf.cli.main import main
from tests.capture.desk import POSES, scattered, stereo
from tests.capture.scenes import shoot, write_realsense


@pytest.fixture(scope="session")
def shots():
    return shoot()


@pytest.fixture(scope="session")
def desk():
    return [stereo(pose, scattered(), seed=seed) for seed, pose in enumerate(POSES)]


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "rig" / "scene"


@pytest.fixture
def scene(folder, shots):
    return write_realsense(folder, shots)


@pytest.fixture
def anerf(capfd, tmp_path, monkeypatch):
    """Runs a command. Gives what it printed: to standard error if it `fails`, else to either stream."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=False):
        status = main(arguments)
        out, err = capfd.readouterr()
        assert status == int(fails), err
        return err if fails else out + err

    return run
