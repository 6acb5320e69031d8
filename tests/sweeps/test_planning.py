"""What each study asks for, without running it."""

import pytest
import trimesh

from anerf.sweeps.multirun import plan_multirun
from anerf.sweeps.slots import divide_machine, free_slot
from tests.tiny import write_ball


@pytest.fixture
def plan(anerf):
    def planned(*arguments):
        status, output, messages = anerf("sweep", "only=plan", *arguments)
        assert status == 0, messages
        rows = [line.split() for line in output.splitlines()]
        return [{"run": name} | dict(label.split("=") for label in labels) for _, name, *labels in rows]

    return planned


def test_methods_runs_each_model_both_ways_on_ten_scenes(plan, tmp_path):
    rows = plan("study=methods")
    assert len({row["scene"] for row in rows}) == 10
    assert len({row["run"] for row in rows}) == len(rows) == 10 * 4 * 2
    assert not list(tmp_path.iterdir()), "a plan writes nothing"


def test_stereo_changes_no_other_models_runs(plan):
    others = plan("study=methods", "quick=true", "models=[surface]", "model.rays=99")
    both = plan("study=methods", "quick=true", "models=[surface,stereo]", "model.rays=99")
    assert both[:2] == others != plan("study=methods", "quick=true", "models=[surface]")
    assert [row["model"] for row in both[2:]] == ["stereo", "stereo"]


def test_on_captures_a_model_that_needs_its_own_rig_runs_only_if_named(plan, tmp_path):
    write_ball(tmp_path / "suite" / "ball")
    assert "stereo" not in {row["model"] for row in plan("captures=suite")}
    assert {row["model"] for row in plan("captures=suite", "models=[stereo]")} == {"stereo"}


@pytest.mark.parametrize(
    ("files", "cure"),
    [
        ("basins.ply", "METHOD/SCENE.ply"),
        ("theirs/lego.ply", "no mesh of basins"),
        ("theirs/basins.ply theirs/basins.obj", "keep one"),
        ("surface/basins.ply", "rename it"),
    ],
)
def test_a_folder_of_meshes_is_checked_before_any_run(anerf, tmp_path, files, cure):
    for file in files.split():
        (tmp_path / "meshes" / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "meshes" / file).touch()
    status, _, messages = anerf("sweep", "quick=true", "models=[surface]", "meshes=meshes")
    assert status == 1 and cure in messages


def test_studies_share_their_default_point_and_repeat_only_that(plan):
    chosen = "scenes=[basins]", "models=[surface]"
    baseline, brdf = plan("study=baseline", *chosen), plan("study=brdf", *chosen)
    repeated = [row for row in baseline if row["baseline_m"] == "0.25"]
    assert [row["seed"] for row in repeated] == ["0", "1", "2"]
    assert len(baseline) == 6 + 2
    assert {row["run"] for row in baseline} & {row["run"] for row in brdf} == {row["run"] for row in repeated}


def test_a_users_study_needs_only_what_it_varies(plan, anerf, tmp_path):
    file = tmp_path / "1 my rays, é.yaml"
    study = "models: {surface: {scenes: [plant]}}\r\naxes: [{name: rays, key: model.rays, values: [64, 128]}]"
    file.write_text(study, encoding="utf-8-sig")
    assert [(row["scene"], row["rays"]) for row in plan(f"study={file}")] == [
        ("plant", "64"),
        ("plant", "128"),
    ]
    assert [row["rays"] for row in plan(f"study={file}", "quick=true", "study.axes.0.values=[99]")] == ["99"]
    assert "key: model.rays" in anerf("sweep", f"study={file}", "--help")[1]
    for text, cure in (
        ("models: [", "not valid YAML"),
        ("- 1", "not a study"),
        (study + "\naxis: 1", "axis"),
    ):
        file.write_text(text)
        status, _, messages = anerf("sweep", f"study={file}")
        assert status == 1 and cure in messages


def test_a_run_is_named_by_all_that_decides_it_and_nothing_else(plan):
    def names(*arguments):
        return {row["run"] for row in plan("study=methods", "quick=true", "models=[surface]", *arguments)}

    assert names() == names("threads=1", "logger=wandb", "out=elsewhere")
    assert not names() & (names("train.steps=7") | names("synth.ambient=0.1"))


def test_the_views_axis_ends_at_what_the_capture_has(plan):
    rows = plan("study=views", "models=[activenerf]", "synth.views.train=12")
    assert [row["views"] for row in rows] == ["4", "8", "12"]


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        ("study=view", "choose from"),
        ("study=mine.yaml", "mine.yaml is missing"),
        ("models=[minnaert]", "plugin="),
        ("scenes=[lego]", "plant"),
        ("train.stepz=3", "--help"),
        ("model=paper", "models=[NAME]"),
        ("study=views data.views=3", "varies data.views"),
        ("experiment=no_brdf", "varies experiment"),
        ("quick=true model.active=false", "are the same run"),
        ("captures=.", "holds no captures"),
        ("study=baseline captures=.", "leave out captures="),
        ("study=views only=report", "run that study first"),
        ("quick=true hydra/launcher=joblib hydra.launcher.n_jobs=0", "1 or more"),
        ("quick=true hydra/launcher=nonesuch", "hydra keys"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_run(anerf, arguments, cure, tmp_path):
    status, _, messages = anerf("sweep", *arguments.split())
    assert status == 1 and cure in messages and "Traceback" not in messages
    assert not list(tmp_path.rglob("*.log"))


def test_multirun_takes_hydras_syntax_and_keeps_paths_as_typed(tmp_path):
    folder, _, jobs = plan_multirun(
        ["data.path=2024_01_05,é", "seed=range(2)", "data.views=[0,1],3", "out='a,b'"]
    )
    _, _, own_folders = plan_multirun(["data.path=scene", "seed=4,5", "out=runs/seed-${seed}"])
    _, _, (numba, torch) = plan_multirun(["data.path=scene", "backend=numba,torch"])
    assert numba.row.name != torch.row.name
    assert folder.path == tmp_path / "a,b" and len({job.row.name for job in jobs}) == 8
    assert {job.point.capture.name for job in jobs} == {"2024_01_05", "é"}
    assert [job.row.out for job in own_folders] == [str(tmp_path / f"runs/seed-{seed}") for seed in (4, 5)]


def test_each_job_gets_its_own_gpu_or_cores(monkeypatch, tmp_path):
    monkeypatch.setattr("anerf.sweeps.slots.available_cores", lambda: list(range(10, 22)))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,2")
    on_gpus = divide_machine(gpus=2, jobs=None, threads=None)
    assert [slot.environment()["CUDA_VISIBLE_DEVICES"] for slot in on_gpus] == ["5", "2"]
    for slots, count in ((on_gpus, 2), (divide_machine(0, None, 3), 4), (divide_machine(0, 6, None), 6)):
        assert len(slots) == count
        assert sorted(core for slot in slots for core in slot.cores) == list(range(10, 22))
    with free_slot(on_gpus, tmp_path) as first, free_slot(on_gpus, tmp_path) as second:
        assert first != second
    with free_slot(on_gpus, tmp_path) as again:
        assert again == first


def test_assets_are_the_scenes_of_any_study(plan, tmp_path):
    (tmp_path / "assets/toy").mkdir(parents=True)
    trimesh.creation.box().export(tmp_path / "assets/brick.glb")
    trimesh.creation.icosphere(1).export(tmp_path / "assets/toy/textured.obj")
    rows = plan("study=baseline", "assets=assets", "quick=true", "models=[surface]")
    assert [row["scene"] for row in rows] == ["brick"] * 3 + ["toy"] * 3
    assert len({row["run"].rpartition("-")[2] for row in rows}) == 6


def test_an_axis_takes_names_and_a_variant_changes_the_scene(plan, tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "models: {surface: {}}\n"
        "variants: {quiet: [], noisy: [synth.sensor.shot_noise=0.2]}\n"
        "axes: [{name: pattern, key: synth.pattern, values: [dots, stripes]},\n"
        "       {name: quality, key: quality, values: [draft, null]}]\n"
    )
    rows = plan("study=mine.yaml")
    assert [row.get("pattern") or row["quality"] for row in rows[::2]] == ["dots", "stripes", "draft", "null"]
    assert len({row["run"] for row in rows}) == 6  # Dots at the usual quality are on both axes.
