"""The files that a study ends with."""

import base64
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import matplotlib
from matplotlib.figure import Figure

from anerf.reports.page import templates
from anerf.reports.study_latex import as_latex
from anerf.reports.study_plots import study_figure
from anerf.reports.study_tables import (
    Record,
    as_markdown,
    markdown_text,
    means_over_scenes,
    settings_of,
    shown_figures,
    study_table,
)
from anerf.reports.tables import write_csv
from anerf.runs.files import atomic_path

# Publishers refuse matplotlib's usual Type 3 fonts.
_PRINT: dict[Any, Any] = {"font.size": 8, "axes.titlesize": 8, "lines.linewidth": 1.2, "pdf.fonttype": 42}
_DPI = 200


def write_study(
    folder: Path,
    title: str,
    question: str,
    remark: str,
    records: Sequence[Record],
    labels: Sequence[str],
    axes: Sequence[str],
    links: Mapping[str, Path],
    meshes: Iterable[tuple[str, Figure]] = (),
) -> str:
    """Writes the CSV, tables, plots and page, and returns the Markdown. `links` are by the runs' names."""
    settings, figures = settings_of(records, labels), shown_figures(records)
    means = [] if axes else means_over_scenes(settings, figures)
    table = study_table(title, settings + means, labels, figures)
    write_csv(folder / "results.csv", records)

    with matplotlib.rc_context(_PRINT):
        plots = {name: _save(study_figure(settings, axes, name), folder, name) for name in figures[:2]}
        pictures = {
            scene: _save(page, folder, "meshes-" + re.sub(r"[^\w-]", "_", scene)[-80:])
            for scene, page in meshes
        }
    conditions = _conditions(records, [label for label in labels if label not in table.header], remark)
    page = templates().get_template("study.html")
    texts = {
        "results.md": f"{as_markdown(table)}\n{markdown_text(conditions)}\n",
        "results.tex": f"% {' '.join(conditions.split())}\n{as_latex(table, figures, axes)}",
        "report.html": page.render(
            title=title,
            question=question,
            table=table,
            conditions=conditions,
            plots=plots,
            pictures=pictures,
            records=records,
            labels=labels,
            links={name: quote(os.fsencode(os.path.relpath(path, folder))) for name, path in links.items()},
        ),
    }
    for name, text in texts.items():
        with atomic_path(folder / name) as partial:
            partial.write_text(text, encoding="utf-8", errors="backslashreplace")
    return texts["results.md"]


def _save(page: Figure, folder: Path, name: str) -> str:
    """As a PDF and as a PNG, which it returns in base 64."""
    with atomic_path(folder / f"{name}.pdf") as partial:
        page.savefig(partial, metadata={"CreationDate": None})
    with atomic_path(folder / f"{name}.png") as partial:
        page.savefig(partial, dpi=_DPI)
        return base64.b64encode(partial.read_bytes()).decode()


def _conditions(records: Sequence[Record], constants: Sequence[str], remark: str) -> str:
    """What the rows had in common, as their run folders record it."""
    finished = [record for record in records if "steps" in record]
    steps = dict.fromkeys(f"{record['steps']} for {record['model']}" for record in finished)
    masks = dict.fromkeys(record["masks"] for record in finished)
    parts = [f"{label.capitalize()}: {records[0][label]}." for label in constants]
    parts += [f"Steps: {', '.join(steps)}. Masks: {', '.join(masks)}."] if finished else []
    if len({record["seed"] for record in finished}) > 1:
        parts.append("± is the standard deviation over seeds.")
    return " ".join([*parts, remark]).strip()
