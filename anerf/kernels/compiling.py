"""Compiles the CPU's loops and caches them: each at its first call, or many at once on several cores."""

import logging
import multiprocessing
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

import numba

from anerf.kernels.source import CPU_OPTIONS

logger = logging.getLogger(__name__)

_MOST_HELPERS = 3

Call = tuple[Any, tuple[Any, ...]]  # A Numba function, and the types of its arguments.
_noted: ContextVar[list[Call] | None] = ContextVar("noted", default=None)


class CpuLoop:
    def __init__(self, loop: Any, parallel: bool = True) -> None:
        self._function = numba.njit(parallel=parallel, **CPU_OPTIONS)(loop)
        try:
            self._function.enable_caching()
        except RuntimeError:
            _say_that_nothing_is_cached()

    def __call__(self, *arguments: object) -> None:
        if (noted := _noted.get()) is None:
            self._function(*arguments)
        else:
            noted.append((self._function, tuple(map(numba.typeof, arguments))))


@contextmanager
def rehearsal() -> Iterator[None]:
    """Loops that are called inside do not run. Those that the cache lacks are compiled when it ends."""
    noted: list[Call] = []
    token = _noted.set(noted)
    try:
        yield
    finally:
        _noted.reset(token)
    calls = [call for call in dict.fromkeys(noted) if call[1] not in call[0].signatures]
    has_helpers = False
    for index, (function, types) in enumerate(calls):
        function.compile(types)
        if not has_helpers and function.stats.cache_misses[types] and function.stats.cache_path:
            logger.info("compiling the kernels, for this run and later ones")
            _start_helpers(calls[:index:-1])
            has_helpers = True


def _start_helpers(calls: Sequence[Call]) -> None:
    """They fill the cache from the end of the list. Nothing waits for them, so they can only save time."""
    can_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
    count = min(numba.get_num_threads() - 1, _MOST_HELPERS) * can_fork
    for first in range(count):
        work = calls[first::count], os.getpid()
        multiprocessing.get_context("fork").Process(target=_help, args=work, daemon=True).start()


def _help(calls: Sequence[Call], parent: int) -> None:
    with suppress(KeyboardInterrupt):
        for function, types in calls:
            if os.getppid() == parent:
                function.compile(types)


@cache
def _say_that_nothing_is_cached() -> None:
    logger.warning("no folder for compiled kernels is writable, so each run compiles: set NUMBA_CACHE_DIR")
