"""Shows a sweep's progress by watching its folder, which works wherever the jobs run."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import Event, Thread

from tqdm import tqdm

from anerf.sweeps.plan import Row, SweepFolder


@contextmanager
def watching(sweep: SweepFolder, rows: Sequence[Row], skipped: int) -> Iterator[None]:
    waiting, over, total = list(rows), Event(), skipped + len(rows)

    def look() -> None:
        for row in list(waiting):
            if (status := sweep.status(row)) != "unfinished":
                waiting.remove(row)
                detail = sweep.failure(row) if status == "failed" else _headline(sweep, row)
                tqdm.write(
                    f"[{total - len(waiting)}/{total}] {described(row)}: {status}, {detail}", sys.stderr
                )
                bar.update()

    def watch() -> None:
        while not over.wait(1):
            look()
            bar.refresh()

    with tqdm(desc="runs", total=total, initial=skipped, unit="run", disable=None) as bar:
        watcher = Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            over.set()
            watcher.join()
            look()


def described(row: Row) -> str:
    return " ".join(f"{key}={value}" for key, value in (row.labels | {"seed": row.seed}).items())


def _headline(sweep: SweepFolder, row: Row) -> str:
    metrics = sweep.run(row).stored_metrics()
    return " ".join(f"{key}={metrics[key]:.3g}" for key in ("surface_mm", "wall_seconds") if key in metrics)
