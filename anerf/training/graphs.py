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


class Replayer(Generic[Result]):
    def __init__(self, generator: torch.Generator) -> None:
        self._generator, self._stream = generator, torch.cuda.Stream()
        self._number = torch.zeros((), dtype=torch.long, device=generator.device)
        self._graph: torch.cuda.CUDAGraph | None = None
        self._stretch: Hashable = None
        self._result: Result | None = None  # Each replay writes into its tensors.
        self._trials, self._has_said = 0, False
        self.replays = 0

    def run(self, update: Callable[[Step], Result], number: int, stretch: Hashable) -> Result:
        """As `update(number)`. Within one `stretch`, any call's `update` may stand for the later ones."""
        if stretch != self._stretch:
            self._stretch, self._result, self._trials = stretch, None, 0
        self._number.fill_(number)
        if self._graph is None or self._result is None:
            return self._try_out(update, number)
        self._graph.replay()
        self.replays += 1
        return self._result

    def _try_out(self, update: Callable[[Step], Result], number: int) -> Result:
        """An update that waits for the device, or needs its number in Python, cannot be recorded."""
        if self._trials < _TRIALS:
            self._trials += 1
            state = self._generator.get_state()
            try:
                with _refusing_to_wait():
                    result = update(self._number)
            except (RuntimeError, TypeError, ValueError):  # If it is a true fault, it comes again below.
                self._generator.set_state(state)
                if self._trials == _TRIALS and not self._has_said:
                    logger.info("this model's updates wait for the GPU, so they run without a CUDA graph")
                    logger.debug("it waits here", exc_info=True)
                    self._has_said = True
            else:
                self._result = self._record(update)
                return result
        return update(number)

    def _record(self, update: Callable[[Step], Result]) -> Result:
        """Not by `torch.cuda.graph`, which would empty the allocator's cache each time."""
        graph = torch.cuda.CUDAGraph()
        graph.register_generator_state(self._generator)
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            graph.capture_begin(pool=self._graph.pool() if self._graph else None)
            try:
                result = update(self._number)
            finally:
                graph.capture_end()
        torch.cuda.current_stream().wait_stream(self._stream)
        self._graph = graph
        return result


@contextmanager
def _refusing_to_wait() -> Iterator[None]:
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # torch calls it a prototype.
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)
