"""Hot loops, each beside its plain torch twin. Read the twin first: it says what the kernel computes.

Bodies take the batch as their arrays' last axis, which is how geometry/vectors.py lays it out in memory.
"""

from typing import Literal

# "numba" is the compiled kernel, "torch" its twin.
Backend = Literal["numba", "torch"]
