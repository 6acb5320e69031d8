"""Replays updates as a CUDA graph. An update's many small kernels take far longer to launch than to run.

A graph repeats what Python decided while it was recorded. So the step's number goes in as a tensor, and the
graph is recorded anew every few steps, to follow the schedule.
"""

import logging
import warnings
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

import torch

from anerf.training.pixels import Step

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

_TRIALS = 2  # The first may upload a constant that the second finds there.
_REFUSALS = RuntimeError, TypeError, ValueError  # Of waiting, or of a tensor in place of a number.


class Replayer(Generic[Result]):
    def __init__(self, generator: torch.Generator) -> None:
        self._generator, self._stream = generator, torch.cuda.Stream()
        self._number = torch.zeros((), dtype=torch.long, device=generator.device)
        self._graph: torch.cuda.CUDAGraph | None = None
        self._stretch: Hashable = None
        self._result: Result | None = None  # Each replay writes into its tensors.
        self._trials, self._is_warm, self._has_said = 0, False, False
        self.replays = 0

    def run(self, update: Callable[[Step], Result], number: int, stretch: Hashable) -> Result:
        """As `update(number)`. Within one `stretch`, any call's `update` may stand for the later ones."""
        if stretch != self._stretch:
            self._stretch, self._result, self._trials = stretch, None, 0
        if self._result is None and self._is_warm and self._trials < _TRIALS:
            self._trials += 1
            self._record(update)
        self._is_warm = True  # Libraries set themselves up at their first call, which no graph can hold.
        if self._graph is None or self._result is None:
            return update(number)
        self._number.fill_(number)
        self._graph.replay()
        self.replays += 1
        return self._result

    def _record(self, update: Callable[[Step], Result]) -> None:
        """Not by `torch.cuda.graph`, which would empty the allocator's cache each time."""
        graph, plain_stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
        graph.register_generator_state(self._generator)
        self._stream.wait_stream(plain_stream)
        with torch.cuda.stream(self._stream), warnings.catch_warnings(action="ignore"):
            graph.capture_begin(pool=self._graph.pool() if self._graph else None)
            try:
                with _refusing_to_wait():
                    self._result = update(self._number)
            except _REFUSALS:  # If it is a true fault, the plain update raises it again.
                if self._trials == _TRIALS and not self._has_said:
                    logger.info("this model's updates wait for the GPU, so they run without a CUDA graph")
                    logger.debug("it waits here", exc_info=True)
                    self._has_said = True
            finally:
                graph.capture_end()
        plain_stream.wait_stream(self._stream)
        self._graph = graph


@contextmanager
def _refusing_to_wait() -> Iterator[None]:
    before = torch.cuda.get_sync_debug_mode()
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)
