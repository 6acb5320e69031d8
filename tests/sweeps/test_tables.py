import re

from hypothesis import given, settings
from hypothesis import strategies as st

from anerf.reports.study_latex import as_latex
from anerf.reports.study_tables import (
    as_markdown,
    means_over_scenes,
    settings_of,
    shown_figures,
    study_table,
)
from anerf.reports.tables import Table

LABELS = ["scene", "variant"]


def run(scene, variant, error=None):
    outcome = {"status": "failed"} if error is None else {"status": "finished", "surface_mm": error}
    return {"scene": scene, "variant": variant} | outcome


def bold(latex):
    return re.findall(r"\\textbf\{(.*?)\}", latex)


def test_seeds_share_a_row_and_a_failure_spoils_its_mean():
    records = [
        run("a", "on", 1.0),
        run("a", "on", 3.0),
        run("b", "on", 6.0),
        run("a", "off", 9.0),
        run("b", "off"),
    ]
    rows = settings_of(records, LABELS)
    table = study_table("", rows + means_over_scenes(rows, ["surface_mm"]), LABELS, ["surface_mm"])
    assert table.rows == [
        ["a", "on", "finished", "2.00 ± 1.41"],
        ["b", "on", "finished", "6.00"],
        ["a", "off", "finished", "9.00"],
        ["b", "off", "failed", ""],
        ["mean of 2", "on", "finished", "4.00"],
        ["mean of 2", "off", "incomplete", ""],
    ]


def test_latex_has_headings_and_the_best_of_each_scene_in_bold():
    rows = [
        ["a", "on", "9.00 ± 1.00", "99.0"],
        ["b", "on", "0.500", "100.0"],
        ["a", "off", "10.0", "99.5"],
        ["b", "off", "0.400", "100.0"],
        ["b", "broken", "", ""],
    ]
    figures = ["surface_mm", "p_10mm"]
    head, a, b = as_latex(Table("", [*LABELS, *figures], rows), figures).split(r"\hline")[1:4]
    assert r"Surface\\error\\(mm)\,$\downarrow$" in head and r"10 mm\\(\%)\,$\uparrow$" in head
    assert bold(a) == [r"9.00$\pm$1.00", "99.5"] and bold(b) == ["0.400"]


def test_methods_compete_at_each_value_of_an_axis_and_a_lone_method_along_it():
    header, rows = ["model", "views", "surface_mm"], [["a", "4", "3"], ["a", "8", "1"]]
    assert bold(as_latex(Table("", header, rows), ["surface_mm"], ["views"])) == ["1"]
    rows += [["b", "4", "2"], ["b", "8", "1.5"]]
    assert bold(as_latex(Table("", header, rows), ["surface_mm"], ["views"])) == ["2", "1"]


def test_without_truth_the_images_are_scored():
    assert shown_figures([{"psnr_off": 30, "wall_seconds": 1}]) == ["psnr_off", "wall_seconds"]


@settings(max_examples=60, derandomize=True)
@given(st.text(alphabet="a |&\\%$#_{}~^<>[]*`\n"))
def test_any_name_stays_in_its_cell(name):
    table = Table("", ["scene", "error"], [[name, "1"]])
    markdown = re.sub(r"\\.", "", as_markdown(table).splitlines()[2])
    assert markdown.count("|") == 3 and not set(markdown) & set("<[`*$")
    latex = re.sub(r"\\\w+\{\}|\\[&%$#_{}]|\{[\[*]\}", "", as_latex(table).splitlines()[4])
    assert latex.count("&") == 1 and not set(latex.removesuffix(r"\\")) & set("\\%$#_{}~^[")
