"""Shows a sweep's progress by watching its folder, which works wherever the jobs run."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from threading import Event, Thread

from tqdm import tqdm

from anerf.sweeps.plan import Row, SweepFolder

_TAIL_BYTES = 400
_SECONDS_BETWEEN_LOOKS, _LOOKS_A_LINE = 1.0, 5


@contextmanager
def watching(sweep: SweepFolder, rows: Sequence[Row], total: int | None) -> Iterator[None]:
    """A line for each run that ends, of `total`, and a bar that says what the running ones are doing.

    A pipe or a log shows nothing until a line ends, so there the bar is also left as a line now and then.
    """
    logs = {row.name: sweep.note(row, "log") for row in rows}
    sizes = {log: log.stat().st_size if log.exists() else 0 for log in logs.values()}
    waiting, over = list(rows), Event()

    def look() -> None:
        for row in list(waiting) if total else []:
            if (status := sweep.status(row)) != "unfinished":
                waiting.remove(row)
                detail = sweep.failure(row) if status == "failed" else _headline(sweep, row)
                bar.update()
                tqdm.write(f"[{bar.n}/{total}] {row}: {status}, {detail}", sys.stderr)
        doing = []
        for row in waiting:
            log = logs[row.name]
            if log.exists() and (size := log.stat().st_size) > sizes[log]:
                doing.append(f"{row.labels['scene']}: {_last_message(log, size)}")
                sizes[log] = size
        bar.set_postfix_str("; ".join(doing) or bar.postfix or "")

    def watch() -> None:
        for looks in count(1):
            if over.wait(_SECONDS_BETWEEN_LOOKS):
                return
            look()
            if looks % _LOOKS_A_LINE == 0 and not sys.stderr.isatty():
                tqdm.write(str(bar), sys.stderr)

    runs = "{n}/{total} runs, " if total else ""
    done = total - len(rows) if total else 0
    with tqdm(total=total, initial=done, bar_format=runs + "{elapsed}{postfix}", leave=False) as bar:
        watcher = Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            over.set()
            watcher.join()
            look()


def _last_message(log: Path, size: int) -> str:
    """If that is a progress bar, then without its picture."""
    with log.open("rb") as file:
        file.seek(max(size - _TAIL_BYTES, 0))
        lines = file.read().decode(errors="replace").strip().splitlines()
    return " ".join(re.sub(r"\|.*\|", "", "".join(lines[-1:])).split())


def _headline(sweep: SweepFolder, row: Row) -> str:
    metrics = sweep.run(row).stored_metrics()
    return " ".join(f"{key}={metrics[key]:.3g}" for key in ("surface_mm", "wall_seconds") if key in metrics)
