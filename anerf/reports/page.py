"""report.html: one file that works offline."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float
from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs
from scipy.ndimage import uniform_filter

from anerf.evaluation.scoring import Errors
from anerf.formats.writing import write_ply
from anerf.geometry.surface import Surface
from anerf.reports import figures
from anerf.reports.pictures import DIVERGING, SEQUENTIAL, bright_level, colours_of, error_scale, png_uri
from anerf.reports.tables import display, metric_tables
from anerf.reports.uncertainty import uncertainty_figure
from anerf.runs.files import atomic_path

Image = Float[np.ndarray, "height width"]

HEADLINES = (
    "expected_error_mm",
    "surface_mm",
    "shared_chamfer_mm",
    "chamfer_mm",
    "p_10mm",
    "p_50mm",
    "agreement_mean_mm",
    "agreement_median_mm",
)
# With the plotting library's 5 MB and the surface's 4 MB, these keep even pure noise under 15 MB.
PATTERN_PIXELS = 1_000_000
COMPARISON_PIXELS = 2_800_000
DETAIL = 90  # Pixels each way, which the page enlarges four times.
PLOT_OPTIONS = {"displaylogo": False, "showSendToCloud": False, "responsive": True}


def templates() -> Environment:
    return Environment(loader=PackageLoader("anerf.reports"), autoescape=True, undefined=StrictUndefined)


def write_report(
    folder: Path,
    title: str,
    metrics: Mapping[str, Any],
    shown: Errors | Surface | None = None,
    *,
    upright_from_world: Float[np.ndarray, "4 4"] | None = None,
    curves: Sequence[Mapping[str, float]] = (),
    pattern: Image | None = None,
    true_pattern: Image | None = None,
    comparisons: Mapping[str, tuple[Image, Image]] | None = None,
    uncertainty_mm: tuple[Surface, Float[np.ndarray, "vertices"]] | None = None,
) -> None:
    """Writes `folder`/report.html, and errors.ply too if `shown` is an evaluation's errors.

    `curves` has rows of `step`, `seconds` and losses. `comparisons` maps captions to (captured, rendered).
    """
    plots, full_scale, errors, is_signed, size = {}, 0.0, None, False, []
    if isinstance(shown, Errors):
        errors, is_signed = (shown.at_points, False) if shown.signed is None else (shown.signed, True)
        full_scale, reach = error_scale(shown.accuracy), figures.error_range(shown)
        low, palette = (-full_scale, DIVERGING) if is_signed else (0, SEQUENTIAL)
        colours = colours_of(errors, low, full_scale, palette)
        write_ply(folder / "errors.ply", shown.surface, colours, error_mm=1000 * errors)
        plots["histogram"] = figures.histogram_figure(shown, reach)
        plots["precision-recall"] = figures.precision_recall_figure(shown, reach)
        shown = shown.surface
    if shown is not None:
        if upright_from_world is not None:
            shown = Surface(shown.points @ upright_from_world[:3, :3].T, shown.faces)
        plots["surface"] = figures.surface_figure(shown, errors, full_scale, is_signed)
        size = [f"{1000 * side:.1f}" for side in np.ptp(shown.points, axis=0)]
    plots |= figures.curve_figures(curves)
    if uncertainty_mm is not None:
        plots["uncertainty"] = uncertainty_figure(
            *uncertainty_mm, metrics["advised_views"], upright_from_world
        )

    template = templates().get_template("report.html")
    page = template.render(
        title=title,
        headlines={key: display(metrics[key]) for key in HEADLINES if key in metrics},
        registered="registration" in metrics,
        verdict=metrics.get("verdict"),
        findings=metrics.get("findings", []),
        tables=metric_tables({key: value for key, value in metrics.items() if key != "findings"}),
        plotly=get_plotlyjs() if plots else "",
        plots={
            name: figure.to_html(PLOT_OPTIONS, full_html=False, include_plotlyjs=False, div_id=name)
            for name, figure in plots.items()
        },
        size_mm=size,
        is_signed=is_signed,
        full_scale_mm=display(1000 * full_scale),
        patterns={
            name: png_uri(image / bright_level(image), PATTERN_PIXELS // (1 + (true_pattern is not None)))
            for name, image in (("learned", pattern), ("true", true_pattern))
            if image is not None
        },
        comparisons=_comparison_pictures(comparisons or {}),
    )
    with atomic_path(folder / "report.html") as partial:
        partial.write_text(page, encoding="utf-8", errors="backslashreplace")


def _comparison_pictures(comparisons: Mapping[str, tuple[Image, Image]]) -> dict[str, dict[str, str]]:
    pictures = {}
    for caption, (captured, rendered) in comparisons.items():
        white = bright_level(captured)
        images = {"captured": captured, "rendered": rendered, "difference × 4": 4 * abs(captured - rendered)}
        pixels = COMPARISON_PIXELS // (len(comparisons) * len(images))
        pictures[caption] = {name: png_uri(image / white, pixels) for name, image in images.items()}
        if max(captured.shape) > 2 * DETAIL:
            detail = _brightest_window(rendered)
            pictures[caption] |= {
                f"{name}, enlarged": png_uri(image[detail] / white, DETAIL**2)
                for name, image in images.items()
            }
    return pictures


def _brightest_window(image: Image) -> tuple[slice, ...]:
    """The middle of an object's rectangle may be a hole."""
    middle = np.unravel_index(uniform_filter(image, DETAIL, mode="constant").argmax(), image.shape)
    starts = (
        max(min(int(at) - DETAIL // 2, size - DETAIL), 0)
        for at, size in zip(middle, image.shape, strict=True)
    )
    return tuple(slice(start, start + DETAIL) for start in starts)
