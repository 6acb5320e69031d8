"""Hot loops, each beside its plain torch twin. Read the twin first: it says what the kernel computes."""

from typing import Literal

# "numba" is the compiled kernel, "torch" its twin.
Backend = Literal["numba", "torch"]
