"""A study's records as one table, with the runs that differ only in their seed on one row."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

from anerf.reports.tables import Table

Record = Mapping[str, Any]

_WITHOUT_TRUTH = ("train_psnr_off", "train_psnr_on", "psnr_off", "psnr_on")


@dataclass(frozen=True)
class Setting:
    """The runs that share their labels."""

    labels: dict[str, Any]
    runs: list[Record]

    def values(self, figure: str) -> list[float]:
        return [run[figure] for run in self.runs if figure in run]

    def name(self, labels: Sequence[str]) -> str:
        return ", ".join(str(self.labels[label]) for label in labels if label in self.labels)

    @property
    def status(self) -> str:
        return _tally([run["status"] for run in self.runs])

    @property
    def verdict(self) -> str:
        return _tally([run["verdict"] for run in self.runs if run.get("verdict")])


def settings_of(records: Sequence[Record], labels: Sequence[str]) -> list[Setting]:
    settings: dict[str, Setting] = {}
    for record in records:
        own = {label: record[label] for label in labels if label in record}
        settings.setdefault(repr(own), Setting(own, [])).runs.append(record)
    return list(settings.values())


def varying_labels(settings: Sequence[Setting]) -> list[str]:
    labels = dict.fromkeys(label for setting in settings for label in setting.labels)
    return [label for label in labels if len({repr(one.labels.get(label)) for one in settings}) > 1]


def shown_figures(records: Sequence[Record]) -> list[str]:
    """The headline first. Of the F-scores, that at the widest threshold."""
    names = list(dict.fromkeys(name for record in records for name in record))
    lacks_truth = any("wall_seconds" in record and "chamfer_mm" not in record for record in records)
    widest = [[name for name in names if name.startswith(kind)][-1:] for kind in ("recall_", "fscore_")]
    shares = [name for name in names if name.startswith("p_")]
    chosen = [
        "surface_mm",
        "chamfer_mm",
        "shared_chamfer_mm",
        *shares,
        *widest[0],
        *widest[1],
        *_WITHOUT_TRUTH * lacks_truth,
    ]
    return [name for name in (*chosen, "wall_seconds") if name in names]


def study_table(
    title: str, settings: Sequence[Setting], labels: Sequence[str], figures: Sequence[str]
) -> Table:
    """Labels that never change are left out, and so is the status if every run finished."""
    varying = varying_labels(settings) or list(labels)
    status = ["status"] * any(setting.status != "finished" for setting in settings)
    verdict = ["verdict"] * any(setting.verdict for setting in settings)
    rows = [
        [str(setting.labels.get(label, "")) for label in varying]
        + [setting.status] * len(status)
        + [_cell(figure, setting.values(figure)) for figure in figures]
        + [setting.verdict] * len(verdict)
        for setting in settings
    ]
    return Table(title, [*varying, *status, *figures, *verdict], rows)


def means_over_scenes(settings: Sequence[Setting], figures: Sequence[str]) -> list[Setting]:
    """For each setting that ran on several scenes. A mean that lacks one of them is left empty."""
    alike: dict[str, list[Setting]] = {}
    for setting in settings:
        alike.setdefault(repr(setting.labels | {"scene": None}), []).append(setting)
    means = []
    for group in (group for group in alike.values() if len(group) > 1):
        complete = [name for name in figures if all(setting.values(name) for setting in group)]
        mean: dict[str, Any] = {name: fmean(fmean(one.values(name)) for one in group) for name in complete}
        mean["status"] = "finished" if all(one.status == "finished" for one in group) else "incomplete"
        means.append(Setting(group[0].labels | {"scene": f"mean of {len(group)}"}, [mean]))
    return means


def markdown_text(text: str) -> str:
    # An underscore inside a word is plain text, and names are full of them.
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(text.split()))


def as_markdown(table: Table) -> str:
    lines = [list(map(markdown_text, row)) for row in (table.header, *table.rows)]
    lines.insert(1, ["---"] * len(table.header))
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _tally(words: Sequence[str]) -> str:
    if len(set(words)) == 1:
        return words[0]
    return ", ".join(f"{words.count(word)} {word}" for word in dict.fromkeys(words))


def _cell(figure: str, values: Sequence[float]) -> str:
    """The mean, and the standard deviation over seeds if there are several."""
    if not values:
        return ""
    is_length = figure.endswith("_mm")
    mean = fmean(values)
    digits = (
        0 if figure.endswith("seconds") else (3 if mean < 1 else 2 if mean < 10 else 1) if is_length else 1
    )
    return f"{mean:.{digits}f}" + (f" ± {stdev(values):.{digits}f}" if len(values) > 1 else "")
