"""Loads Open3D when it is first needed, and says what to install if it will not load."""

import re
from importlib import import_module
from types import ModuleType

from anerf.errors import AnerfError
from anerf.runs.process import lasting_imports

APT_PACKAGES = {
    "libusb-1.0": "libusb-1.0-0",
    "libEGL": "libegl1",
    "libGL": "libgl1",
    "libX11": "libx11-6",
    "libudev": "libudev1",
    "libidn2": "libidn2-0",
    "libgomp": "libgomp1",
}


def require_open3d() -> ModuleType:
    """The `open3d` module. Call it before long work that ends in a score, to fail early."""
    try:
        with lasting_imports():
            return import_module("open3d")
    except (ImportError, OSError) as error:
        missing = re.search(r"(lib[\w.+-]+?)\.so[.\d]*(?=: cannot open)", str(error))
        if missing is None:
            raise AnerfError(f"Open3D does not load ({error}): install anerf's dependencies again") from error
        # The loader stops at the first missing library, so offer the cure for all of them.
        package = f", from the apt package {APT_PACKAGES[missing[1]]}" if missing[1] in APT_PACKAGES else ""
        raise AnerfError(
            f"Open3D needs the system library {missing[0]}{package}. On Debian or Ubuntu, "
            f"`sudo apt-get install {' '.join(APT_PACKAGES.values())}` installs all that it is known to need"
        ) from error
