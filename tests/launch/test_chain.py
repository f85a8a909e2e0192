"""One tiny run from end to end, with awkward names, and what users then do with its results."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
from cad2real.data import read_dataset, render
from cad2real.data.dataset import write_classes
from cad2real.data.folders import file_digest
from cad2real.data.formats.images import decode, write_image
from cad2real.detection_bridge import detect, watch
from cad2real.launch import load_config, run
from cad2real.launch.cli.entry import main
from cad2real.launch.pipeline.inputs import read_inputs
from cad2real.launch.pipeline.outlook import plan
from cad2real.launch.pipeline.stages import Clock, Stages

torch = pytest.importorskip("torch")
CLASSES = ["001", "<b>größe 'x'", "no"]
RUN = """
from cad2real.launch import load_config, run
from ml_collections import ConfigDict
job = {!r}
run(**job | dict(config=ConfigDict(job["config"])))
"""
WATCH_THE_NETWORK = """
import pathlib, sys
def note(event, arguments=()):
    if event in ("started", "socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        with pathlib.Path(__file__).with_name("events").open("a") as file:
            print(event, *arguments, file=file)
note("started")
sys.addaudithook(note)
"""


def digests(*folders):
    return {path: file_digest(path) for folder in folders for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def job(cad, photos, tiny, tiny_dinov2, tmp_path_factory):
    root = tmp_path_factory.mktemp("Bob's job")
    (root / "cad").mkdir()
    for name, file in zip(CLASSES, sorted(cad.iterdir()), strict=True):
        shutil.copy(file, root / "cad" / f"{name}.stl")
    shutil.copytree(photos, root / "photos")
    (root / "photos/torn.jpg").write_bytes(b"\xff\xd8")
    render(root / "cad", root / "test", count=8, size=64, part_px=(20, 30), seed=5)
    given = {"cad": root / "cad", "real": root / "photos", "test": root / "test"}
    config = tiny(teacher__weights=str(tiny_dinov2), updating__share=0.7, updating__updates=3)
    before, arguments = digests(*given.values()), given | {"workdir": root / "work", "config": config}
    (root / "sitecustomize.py").write_text(WATCH_THE_NETWORK)
    job = {name: str(value) for name, value in arguments.items()} | {"config": config.to_dict()}
    environment = os.environ | {"PYTHONPATH": str(root)}
    subprocess.run([sys.executable, "-P", "-c", RUN.format(job)], env=environment, check=True)
    results = json.loads((root / "work/results.json").read_text())
    return SimpleNamespace(results=results, arguments=arguments, before=before, work=root / "work", root=root)


def test_results_compare_the_detector_with_one_trained_on_renders_alone(job):
    assert (job.results["chosen"], list(job.results["arms"])) == ("default", ["default", "randomized", "untranslated"])
    arms, gains = job.results["arms"], job.results["gains"]
    assert {arm: gain["map50"] for arm, gain in gains.items()} == {
        arm: arms["default"]["map50"] - arms[arm]["map50"] for arm in ("randomized", "untranslated")
    }
    assert "The teacher, which labelled your photos, scores" in (job.work / "report.html").read_text()
    assert "training on translations" in (job.work / "report.html").read_text()
    assert sorted(job.results["arms"]["randomized"]["per_class"]) == CLASSES
    assert {"render", "teach", "train", "translate", "detect"} <= job.results["seconds"].keys()


def test_the_preview_has_a_row_of_renders_and_one_of_photos(job):
    height, width = decode(job.work / "preview.jpg").shape[:2]
    assert width > height > 2 * 64


def test_the_plan_counts_the_work_and_its_estimate_grows_with_it(cad, photos):
    def planned(**overrides):
        config = load_config("default", overrides)
        return plan(Stages(config, read_inputs(cad, None, photos, None, None, config), Clock()), 3, teaches=True)

    usual, longer = planned(), planned(**{"detector.updates": 20_000})
    assert "render 3,000 images; train the teacher for 1,400 steps" in usual
    assert int(re.findall(r"(\d+) minutes", longer)[0]) > 3 * int(re.findall(r"(\d+) minutes", usual)[0])


def test_no_process_opens_a_connection(job):
    events = (job.root / "events").read_text().splitlines()
    assert (set(events), len(events) > 5) == ({"started"}, True)


def test_the_inputs_are_untouched(job):
    assert digests(*(job.arguments[name] for name in ("cad", "real", "test"))) == job.before


def test_the_report_is_one_file_in_which_names_stay_text(job):
    page = (job.work / "report.html").read_text()
    assert {address[:11] for address in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:image/"}
    assert ("&lt;b&gt;größe" in page, "<b>größe" in page, "torn.jpg" in page) == (True, False, True)


def test_the_report_says_that_it_holds_photos_and_its_twin_holds_none(job):
    with_photos, without = ((job.work / f"report{tag}.html").read_text() for tag in ("", "-without-photos"))
    assert ("contains some of your photos" in with_photos, "data:image/jpeg" in with_photos) == (True, True)
    assert ("Label gate" in without, "data:image/jpeg" in without) == (True, False)


def test_the_detector_has_the_class_names_and_the_frames_size_and_no_path(job):
    stored = torch.load(job.work / "detector.pt", weights_only=False)
    assert (list(stored["model"].names.values()), stored["train_args"]["imgsz"]) == (CLASSES, 128)
    assert str(job.work).encode() not in (job.work / "detector.pt").read_bytes()


def test_watch_prints_a_line_for_each_frame(job, photos, tmp_path, capsys):
    assert (
        main(["watch", f"--model={job.work}/detector.pt", f"--source={photos}", "--confidence=0", f"--out={tmp_path}"])
        == 0
    )
    printed = capsys.readouterr()
    lines = [json.loads(line) for line in printed.out.splitlines()]
    assert [line["source"] for line in lines] == sorted(map(str, photos.iterdir()))
    assert all(
        line["boxes"] and box["name"] in CLASSES and box["xyxy"][2] <= 100 for line in lines for box in line["boxes"]
    )
    assert ("3 frames" in printed.err, len(list(tmp_path.glob("*.jpg")))) == (True, 3)


def test_watch_reads_a_camera_and_keeps_its_password_to_itself(job, camera, capfd):
    assert main(["watch", f"--model={job.work}/detector.pt", f"--source={camera.url}/video", "--frames=3"]) == 0
    printed = capfd.readouterr()
    sources = [json.loads(line)["source"] for line in printed.out.splitlines()]
    assert sources == [f"http://***@127.0.0.1:{camera.server_port}/video"] * 3
    assert ("95th percentile" in printed.err, "s3cret" in printed.err) == (True, False)


def test_the_export_finds_what_the_original_finds(job, photos, tmp_path):
    """Two updates leave all scores nearly equal, so the norms are set from the photos until the picture matters."""
    stored = torch.load(job.work / "detector.pt", weights_only=False)
    for layer in (module for module in stored["model"].modules() if isinstance(module, torch.nn.BatchNorm2d)):
        layer.momentum = 1.0
    shown = [frame.load().zoomed(1.5).padded(160, 128).image for frame in read_dataset(photos).frames]
    stored["model"].float().train()(torch.stack(list(map(torch.from_numpy, shown))).permute(0, 3, 1, 2) / 255)
    for branch in stored["model"].model[-1].cv3:
        branch[-1].bias.data.zero_()
    stored["cad2real"]["zoom"] = 1.5
    torch.save(stored, tmp_path / "detector.pt")
    assert main(["export", f"--model={tmp_path}/detector.pt", "--format=onnx"]) == 0
    original, exported = (list(watch(tmp_path / f"detector.{kind}", photos, confidence=0)) for kind in ("pt", "onnx"))
    for one, other in zip(original, exported, strict=True):
        assert len({box["score"] for box in one["boxes"][:5]}) > 1
        for box in one["boxes"][:5]:
            twin = {
                "name": box["name"],
                "xyxy": pytest.approx(box["xyxy"], abs=0.3),
                "score": pytest.approx(box["score"], abs=2e-3),
            }
            assert twin in other["boxes"]


def test_the_unlabelled_photos_get_model_labelled_files_that_read_back(job):
    labelled = read_dataset(job.work / "prelabels", images=job.root / "photos")
    assert (
        sorted(job.results["label_next"])
        == sorted(frame.path.name for frame in labelled.frames if frame.labelled)
        != []
    )
    assert all("model-labelled" in path.read_text() for path in job.work.glob("prelabels/*.xml"))


def test_plain_yolo_trains_on_the_moved_dataset(job, tmp_path):
    moved = shutil.copytree(job.work / "dataset", tmp_path / "moved")
    assert not any(str(job.work).encode() in path.read_bytes() for path in moved.rglob("*") if path.is_file())
    (tmp_path / "Ultralytics").mkdir()
    for font in ("Arial.ttf", "Arial.Unicode.ttf"):
        (tmp_path / "Ultralytics" / font).touch()
    command = [
        sys.executable,
        "-c",
        "from ultralytics.cfg import entrypoint; entrypoint()",
        "train",
        "model=yolov8n.yaml",
    ]
    command += [f"data={moved}/data.yaml", f"project={tmp_path}", "imgsz=64", "epochs=1", "plots=False", "amp=False"]
    environment = os.environ | {"YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": str(tmp_path)}
    printed = subprocess.run(command, cwd=tmp_path, env=environment, check=True, capture_output=True, text=True).stdout
    assert f"{len(read_dataset(moved).frames) - 1} images" in printed
    assert (tmp_path / "train/weights/last.pt").exists()


def test_a_change_redoes_only_what_depends_on_it(job, tmp_path):
    work = shutil.copytree(job.work, tmp_path / "work")
    arguments = job.arguments | {"workdir": work}

    def written():
        files = [*work.glob("*/*/.cad2real.json"), *work.rglob("state.pt"), *work.rglob("metrics.jsonl")]
        return {
            (path, path.stat().st_mtime_ns)
            for path in [*files, work / "report.html"]
            if "translator-" not in path.parent.name or path.suffix == ".jsonl"
        }

    before = written()
    assert (run(**arguments), written()) == (job.results, before)
    again = run(**arguments | {"test": None, "config": load_config(arguments["config"], {"detector.updates": 3})})
    assert again["changes"] == ["settings: detector.updates"]
    changed = {"/".join(path.relative_to(work).parts[:2]) for path, _ in written() - before}
    assert changed == {"report.html", "round-2/detector-default"}
    assert len(list(work.glob("round-2/detector-default/training-*"))) == 2
    assert "Accuracy is unmeasured" in (work / "report.html").read_text()


def test_a_corrected_label_and_a_new_photo_update_the_detector_and_keep_the_earlier_one(job, tmp_path):
    work, photos = (shutil.copytree(job.root / name, tmp_path / name) for name in ("work", "photos"))
    first, *_ = (frames := read_dataset(photos).frames)
    first.path.with_suffix(".txt").write_text("0 0.5 0.5 0.3 0.3\n")
    write_classes(photos, CLASSES)
    write_image(photos / "new.png", frames[1].load().image[::-1])
    stages = [work / name for name in ("teacher", "round-1", "round-2")]
    before, results = digests(*stages), run(**job.arguments | {"workdir": work, "real": photos, "test": None})
    assert results["changes"] == ["photos added or replaced: 1", "photos with other labels: 1"]
    assert (digests(*stages), results["detector_rounds"][-1]["updates"]) == (before, 3)
    assert read_dataset(work / "update/photos").where(lambda f: f.name == first.name).frames[0].names == ("001",)
    old, kept, new = map(file_digest, (job.work / "detector.pt", work / "detector-previous.pt", work / "detector.pt"))
    assert old == kept != new
    assert "photos with other labels: 1" in (work / "report.html").read_text()


def test_a_stopped_detector_saves_its_epoch_and_goes_on_from_it(renders, tiny, tmp_path):
    options = {"settings": tiny(detector__train__batch=2).detector.train.to_dict(), "updates": 52, "weights": "none"}
    program = (
        f"from cad2real.detection_bridge import detect; detect([{str(renders)!r}], {str(tmp_path)!r}, **{options!r})"
    )
    with subprocess.Popen([sys.executable, "-P", "-c", program]) as process:
        while not list(tmp_path.glob("training-*/ultralytics")) and process.poll() is None:
            time.sleep(0.02)
        process.terminate()
    assert process.returncode == 143
    assert not (tmp_path / "detector.pt").exists()
    first_epoch = next(tmp_path.rglob("results.csv")).read_text()
    assert len(detect([renders], tmp_path, **options)["losses"]["box"]) == 2
    assert next(tmp_path.rglob("results.csv")).read_text().startswith(first_epoch)
