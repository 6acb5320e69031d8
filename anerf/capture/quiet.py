"""libpng, libtiff and OpenCV print to standard error themselves, and no setting stops all three."""

import os
import threading
import warnings
from contextlib import ExitStack

_STANDARD_ERROR = 2


class _Quiet:
    """Standard error belongs to the whole process: the first thread in mutes it, the last out restores it."""

    def __init__(self) -> None:
        self._lock, self._threads_inside, self._undo = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._threads_inside == 0:
                self._undo.enter_context(warnings.catch_warnings(action="ignore"))
                original, nowhere = os.dup(_STANDARD_ERROR), os.open(os.devnull, os.O_WRONLY)
                self._undo.callback(os.close, original)
                self._undo.callback(os.dup2, original, _STANDARD_ERROR)
                os.dup2(nowhere, _STANDARD_ERROR)
                os.close(nowhere)
            self._threads_inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._threads_inside -= 1
            if self._threads_inside == 0:
                self._undo.close()


quiet_decoders = _Quiet()
