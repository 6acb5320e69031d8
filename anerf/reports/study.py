"""The files that a study ends with."""

import base64
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from anerf.reports.page import templates
from anerf.reports.study_plots import study_figure
from anerf.reports.study_tables import (
    Record,
    as_latex,
    as_markdown,
    markdown_text,
    means_over_scenes,
    settings_of,
    shown_figures,
    study_table,
)
from anerf.reports.tables import write_csv
from anerf.runs.files import atomic_path


def write_study(
    folder: Path,
    title: str,
    question: str,
    remark: str,
    records: Sequence[Record],
    labels: Sequence[str],
    axes: Sequence[str],
    links: Mapping[str, Path],
) -> str:
    """Writes the CSV, tables, plots and page, and returns the Markdown. `links` are by the runs' names."""
    settings, figures = settings_of(records, labels), shown_figures(records)
    means = [] if axes else means_over_scenes(settings, figures)
    table = study_table(title, settings + means, labels, figures)
    write_csv(folder / "results.csv", records)

    plots = {}
    for figure in figures[:2]:
        with atomic_path(folder / f"{figure}.png") as partial:
            study_figure(settings, axes, figure).savefig(partial, dpi=100)
            plots[figure] = base64.b64encode(partial.read_bytes()).decode()
    conditions = _conditions(records, [label for label in labels if label not in table.header], remark)
    page = templates().get_template("study.html")
    texts = {
        "results.md": f"{as_markdown(table)}\n{markdown_text(conditions)}\n",
        "results.tex": f"% {' '.join(conditions.split())}\n{as_latex(table)}",
        "report.html": page.render(
            title=title,
            question=question,
            table=table,
            conditions=conditions,
            plots=plots,
            records=records,
            labels=labels,
            links={name: quote(os.fsencode(os.path.relpath(path, folder))) for name, path in links.items()},
        ),
    }
    for name, text in texts.items():
        with atomic_path(folder / name) as partial:
            partial.write_text(text, encoding="utf-8", errors="backslashreplace")
    return texts["results.md"]


def _conditions(records: Sequence[Record], constants: Sequence[str], remark: str) -> str:
    """What the rows had in common, as their run folders record it."""
    finished = [record for record in records if record["status"] == "finished"]
    steps = dict.fromkeys(f"{record['steps']} for {record['model']}" for record in finished)
    masks = dict.fromkeys(record["masks"] for record in finished)
    parts = [f"{label.capitalize()}: {records[0][label]}." for label in constants]
    parts += [f"Steps: {', '.join(steps)}. Masks: {', '.join(masks)}."] if finished else []
    if len({record["seed"] for record in finished}) > 1:
        parts.append("± is the standard deviation over seeds.")
    return " ".join([*parts, remark]).strip()
