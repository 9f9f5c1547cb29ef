import shutil

STUDY = """
seeds: 1
datasets: {hidden_input: {conditions: 40}}
methods: {pair: {epochs: 2}}
figures: [fits]
"""


def test_wheel_runs_a_study_without_the_clone(create_clone, tmp_path):
    clone = create_clone()
    clone.run_module("build", "--no-isolation", "--outdir", str(tmp_path))  # by way of the sdist
    (wheel,) = tmp_path.glob("*.whl")
    shutil.unpack_archive(wheel, tmp_path / "site", "zip")
    shutil.rmtree(clone.path)
    (clone.path / "config").mkdir(parents=True)
    (clone.path / "config/mine.yaml").write_text(STUDY)

    environment = {"PYTHONPATH": str(tmp_path / "site")}
    assert "reports/quick/index.html" in clone.run_module("secondguess", "run", "-n", **environment)
    assert "data/raw/barrel" in clone.run_module(
        "secondguess", "run", "measured", "-n", **environment
    )
    assert "Interface: 6 passed." in clone.run_module(
        "secondguess", "check", "--source", "toy", **environment
    )
    clone.run_module("secondguess", "run", "mine", **environment)
    assert "hidden_input (simulated)" in (clone.path / "reports/mine/index.html").read_text()
