"""oodflow as a user gets it: outside the checkout, and with no extra."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from PIL import Image

from support.environments import create_without_extras
from support.footage import dicom
from support.pictures import NORMAL, STRANGE, encoded, folder_of, noisy, plates, scenes, scratched, touches
from support.processes import ROOT, eventually, free_port, program

pytestmark = pytest.mark.slow

PIP = [sys.executable, "-m", "pip", "--quiet"]
FLAW = (150, 30, 12, 12)
RUN_EACH_COMMAND = """
import contextlib, io, json, sys
from oodflow_cli.main import main

for command in sys.argv[1:]:
    sys.argv = ["oodflow", *command.split()]
    with contextlib.redirect_stdout(io.StringIO()) as said, contextlib.redirect_stderr(said):
        try:
            main()
        except SystemExit as ended:
            status = ended.code
        except Exception as error:
            status = repr(error)
    print(json.dumps([status, said.getvalue()]))
"""
"""All in one process, since importing torch takes longer than any of them."""


def install(source, folder):
    """Gives the environment. The copy of the source that it was built from is gone."""
    tree = folder / "tree"
    home = folder / "venv"
    ignored = shutil.ignore_patterns(".git", ".venv", ".tools", ".*_cache", "__pycache__", "tests", "examples")
    shutil.copytree(ROOT, tree, ignore=ignored)
    if source == "wheel":
        subprocess.run([*PIP, "wheel", "--no-deps", "--wheel-dir", tree / "dist", tree], check=True)
        (requirement,) = (tree / "dist").iterdir()
    else:
        git = [program("git"), "-C", tree, "-c", "user.name=test", "-c", "user.email=test@localhost"]
        for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "all", "--no-gpg-sign"]):
            subprocess.run([*git, *arguments], check=True)
        requirement = f"git+file://{tree}"
    create_without_extras(home)
    subprocess.run([*PIP, "--python", home / "bin/python", "install", "--no-deps", requirement], check=True)
    shutil.rmtree(tree)
    where = subprocess.check_output([home / "bin/python", "-c", "import oodflow; print(oodflow.__file__)"], cwd=home)
    assert where.decode().startswith(str(home))
    return home


@pytest.fixture(scope="module")
def no_python_path():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONPATH", raising=False)
        yield


@pytest.fixture(scope="module")
def wheel(tmp_path_factory, no_python_path):
    return install("wheel", tmp_path_factory.mktemp("wheel"))


def fit_and_serve(home, cluster, images, *options):
    photos = folder_of(cluster.folder / "photos", images)
    fit = [home / "bin/oodflow", "fit", photos, "--name", "shop", "--store", cluster.store, *options]
    assert subprocess.check_output(fit, cwd=home) == b"shop@1\n"
    port = free_port()
    server = cluster.run(home / "bin/oodflow", "serve", "--port", port, port=port, cwd=home).wait()
    assert server.score(STRANGE, timeout=100).json()["results"][0]["ood"]
    assert server.http.get("/").status_code == 200
    return server


def test_a_wheel_fits_the_default_detector_serves_it_and_boxes_a_defect(wheel, cluster):
    server = fit_and_serve(wheel, cluster, plates(10), "--epochs", "1", "--resolution", "128")
    defect = encoded(scratched(plates(1, seed=1)[0], FLAW))
    (result,) = server.score(defect, detector="shop", timeout=100).json()["results"]
    assert result["ood"] and touches(result["regions"][0]["box"], FLAW)
    assert "pip install '.[dicom]'" in server.score(dicom(scenes(1)[0, ..., 0])).text


def test_a_git_url_fits_serves_and_scores(cluster, no_python_path):
    server = fit_and_serve(install("git", cluster.folder), cluster, scenes(12, side=16), "--space", "pixels")
    grainy = encoded(noisy(scenes(1, side=16)[0], 60))
    assert server.score(grainy, detector="shop", timeout=100).json()["results"][0]["ood"]


def test_without_an_extra_the_message_says_what_to_install(wheel, tmp_path):
    folder_of(tmp_path / "photos", scenes(50, side=16))
    folder_of(tmp_path / "others", scenes(24, seed=1, side=16))
    (tmp_path / "scan.dcm").write_bytes(dicom(scenes(1)[0, ..., 0]))
    (tmp_path / "own.onnx").write_bytes(NORMAL)
    fit = "fit photos --name shop"
    extras = {
        "score demo scan.dcm": "dicom",
        "export demo --output demo.onnx": "onnx",
        f"{fit} --preset fast --precision int8": "onnx",
        f"{fit} --space onnx:own.onnx": "onnx",
        f"{fit} --space timm:resnet18": "timm",
        f"{fit} --space efficientnet": "timm",
        f"{fit} --space pixels --density pcf": "research",
        f"{fit} --space pixels --recipe paper": "research",
        f"{fit} --space perceptual-ae": "research",
        "measure lda demo --in photos --out others": "research",
        "measure likelihoods demo --in photos --out others --plot plot.png": "research",
        "evaluate demo --in photos --out others --report report.html": "reports",
        "detectors --store s3://bucket": "s3",
    }
    command = [wheel / "bin/python", "-c", RUN_EACH_COMMAND, *extras]
    # Should s3fs be there after all, it must reach nothing.
    env = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}", "AWS_EC2_METADATA_DISABLED": "true"}
    printed = subprocess.check_output(command, cwd=tmp_path, env=os.environ | env | {"OODFLOW_STORE": "store"})
    outcomes = dict(zip(extras, map(json.loads, printed.splitlines()), strict=True))
    unhelpful = {
        command: (status, said[-200:])
        for command, (status, said) in outcomes.items()
        if status != 1 or f"[{extras[command]}]'" not in said
    }
    assert unhelpful == {}


def test_make_run_prints_both_answers_and_keeps_serving(cluster):
    port = free_port()
    run = cluster.run(program("make"), "run", f"PORT={port}", port=port, cwd=ROOT)
    eventually(lambda: "make example" in run.log.read_text(), 300)
    printed = run.log.read_text()
    assert printed.index('"ood": false') < printed.index('"ood": true')
    assert printed.count("$ curl --data-binary @") == 2
    assert run.score(STRANGE).status_code == 200


def test_the_example_opens_the_scratch_with_its_box(tmp_path):
    for name in ("xdg-open", "open"):
        (tmp_path / name).write_text('#!/bin/sh\ncp "$1" opened.tmp && mv opened.tmp opened.png\n')
        (tmp_path / name).chmod(0o755)
    env = os.environ | {"OODFLOW_STORE": "store", "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    command = [sys.executable, ROOT / "scripts/first_detector.py", "--count", "12"]
    printed = subprocess.check_output(command, cwd=tmp_path, env=env, text=True)
    assert "good.jpg: normal" in printed
    box = tuple(map(int, re.search(r"scratched.jpg: ood.*?\((.*?)\)", printed)[1].split(",")))
    assert touches(box, (590, 196, 47, 76))
    eventually((tmp_path / "opened.png").exists)
    assert Image.open(tmp_path / "opened.png").getpixel(box[:2]) == (255, 0, 0)
