import sys

import pytest

from anerf.errors import AnerfError
from anerf.evaluation import require_open3d


@pytest.mark.parametrize(
    ("failure", "advice"),
    [
        (
            "libusb-1.0.so.0: cannot open shared object file",
            "libusb-1.0.so.0, from the apt package libusb-1.0-0",
        ),
        ("libGL.so.1: cannot open shared object file", "libGL.so.1, from the apt package libgl1"),
        ("libnew.so.3: cannot open shared object file", "library libnew.so.3"),
        ("undefined symbol", "undefined symbol.*install"),
    ],
)
def test_a_missing_library_is_named_with_its_package(tmp_path, monkeypatch, failure, advice):
    (tmp_path / "open3d.py").write_text(f"raise ImportError({failure!r})")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "open3d", raising=False)
    with pytest.raises(AnerfError, match=advice):
        require_open3d()
