import importlib.util
import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from cad2real.launch.cli.commands import COMMANDS
from cad2real.launch.cli.entry import main


def test_help_lists_the_flags_and_imports_nothing_heavy():
    program = (
        "import sys; from cad2real.launch.cli import main, COMMANDS; [main([name, '--help']) for name in COMMANDS];"
        "assert not {'jax', 'numpy', 'cv2', 'torch'} & set(sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-P", "-c", program], check=True, capture_output=True, text=True).stdout
    assert all(f"cad2real {name}" in printed for name in COMMANDS)
    assert "--nogate" in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("rnu", "no command 'rnu'"),
        ("run --cad={cad} --workdir={out}", "needs --real"),
        ("run --real={photos} --workdir={out}", "either --cad"),
        ("run --cad={cad} --real={tmp}/gone --workdir={out}", "gone does not exist"),
        ("run --cad={cad} --real={tmp}/empty --workdir={out}", "empty holds no readable images"),
        ("run --cad={photos} --real={photos} --workdir={out}", "holds no CAD files"),
        ("run --cad={cad} --real={photos} --workdir={photos}/w", "lies in the input"),
        ("run --cad={cad} --real={photos} --workdir={tmp}", "already holds other things"),
        ("run --cad={cad} --real={photos} --test={photos} --workdir={out}", "holds no boxes"),
        ("run --cad={cad} --real={photos} --test={photos}/.. --workdir={out}", "are training photos too"),
        ("run --cad={cad} --real={photos} --workdir={out} --config.stpes=1", "Did you mean steps"),
        ("run --cad={cad} --real={photos} --workdir={out} --config.steps=many", "does not suit"),
        ("run --cad={cad} --real={photos} --workdir={out} --config.crop 30", "multiple of 8"),
        ("run --cad={cad} --real={photos} --workdir={out} --config=best", "nor one of the recipes"),
        ("run --cad={cad} --real={photos} --workdir={out} --part_px=90,30", "LOW <= HIGH"),
        ("render --cad={cad} --out={out} --cuont=3", "Did you mean: count"),
        ("render --cad={cad} --out={out} --look=shiny", "plain or randomized"),
        ("render --cad={cad} --out={out} --size=99999", "from 32 to"),
        ("translate --model={tmp}/empty --source={photos} --out={out}", "no trained translator"),
        ("watch --model={tmp}/none.pt --source={photos}", "none.pt is not a file"),
        ("watch --model=x rtsp://me:s3cret@camera", "needs --source"),
        ("watch --model=x --source=y rtsp://me:s3cret@camera", "rtsp://***@camera"),
        ("export --model={tmp}/none.pt --format=engine", "--format=onnx"),
        ("render --cad={cad} --out={out} --poses={photos}", "no BOP scene"),
        ("render --cad={cad} --out={out} --shard=4/4", "from 0 to N-1"),
        ("score --images={photos} --reference={photos} --metrics=lpips", "must be among"),
        ("train --source={photos} --real={photos} --workdir={out} --process=1/2", "needs --coordinator"),
        ("train --source={photos} --real={photos} --workdir={out} --config.batch_size=3", "among 2 devices"),
        ("study --config=default --cad={cad} --real={photos} --test={photos} --workdir={out}", "`study` section"),
        ("inspect", "takes one PATH"),
    ],
)
def test_a_mistake_exits_with_2_and_its_cause_before_any_work(cad, photos, tmp_path, capsys, arguments, message):
    (tmp_path / "empty").mkdir()
    assert main([a.format(cad=cad, photos=photos, tmp=tmp_path, out=tmp_path / "out") for a in arguments.split()]) == 2
    printed = capsys.readouterr()
    assert (printed.out, message in printed.err) == ("", True), printed.err
    assert not (tmp_path / "out").exists()


def test_a_missing_extra_is_named_before_any_work(cad, photos, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(
        importlib.util,
        "find_spec",
        lambda name, find=importlib.util.find_spec: None if name == "ultralytics" else find(name),
    )
    assert main(["run", f"--cad={cad}", f"--real={photos}", f"--workdir={tmp_path}/out"]) == 2
    assert "[yolo]" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_inspect_reads_what_render_writes(cad, tmp_path, capsys):
    assert main(["render", f"--cad={cad}", f"--out={tmp_path}/r", "--count=2", "--size=96x64", "--look=plain"]) == 0
    capsys.readouterr()
    assert main(["inspect", f"{tmp_path}/r", "--json", f"--sheet={tmp_path}/sheet.png"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["classes"], found["problems"]) == (["bracket", "bushing", "ring"], [])
    assert [image["size"] for image in found["images"]] == [[96, 64]] * 2
    assert (tmp_path / "sheet.png").exists()
    assert main(["inspect", str(cad)]) == 0
    assert "bracket: 26 × 12 × 18 mm" in capsys.readouterr().out


def test_bench_prints_one_json_object(capsys):
    small = ["--config.model.width=8", "--config.model.dense_blocks=0", "--config.crop=32", "--config.compute=plain"]
    against = ["--against=torch", "--notuned"] if importlib.util.find_spec("torch") else []
    assert main(["bench", "--json", *small, *against]) == 0
    (case,) = json.loads(capsys.readouterr().out)["cases"]
    assert {"name", "images_per_s", "compile_s", "peak_gib"} <= case.keys()
    assert list(case["speedup"]) == (["torch"] if against else [])


def test_the_version_is_the_projects(capsys):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert (main(["--version"]), capsys.readouterr().out) == (0, f"cad2real {project['version']}\n")


def test_watchs_help_promises_lines_and_not_one_object(capsys):
    main(["watch", "--help"])
    (row,) = [row for row in capsys.readouterr().out.splitlines() if "--json" in row]
    assert "one JSON line a frame" in row
