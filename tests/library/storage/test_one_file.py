import json
import os
import shutil
import subprocess

import pytest

from oodflow import Detector, OodflowError, Store
from support.pictures import assert_same_results, encoded, plates, scenes
from support.processes import OODFLOW, ROOT

pytestmark = pytest.mark.slow


def test_an_export_scores_the_same_in_an_empty_home_with_the_hub_off(inspector, tmp_path):
    inspector.export(tmp_path / "part.oodflow")
    (tmp_path / "a.png").write_bytes(file := encoded(plates(1, seed=1)[0]))
    (home := tmp_path / "home").mkdir()
    bare = {"HOME": str(home), "HF_HUB_OFFLINE": "1", "PATH": os.defpath, "OMP_NUM_THREADS": "1"}

    def run(*arguments):
        return subprocess.check_output([*OODFLOW, *arguments], env=bare, cwd=tmp_path)

    assert run("import", "part.oodflow", "--name", "line") == b"line@1\n"
    assert_same_results(
        [json.loads(run("score", "line", "a.png", "--format", "jsonl"))], [inspector.score(file)[0].to_dict()]
    )
    assert not list(home.rglob("*huggingface*"))


def test_a_detector_of_the_first_release_travels_with_its_backbone(oodflow, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "tests/releases/0.1.0/store", tmp_path / "store")
    expected = Store().load("default").score(scenes(1))
    assert oodflow("export", "default", "--output", "old.oodflow")[0] == 0
    monkeypatch.delattr("oodflow.encoders.hub.huggingface_hub")
    assert oodflow("import", "old.oodflow")[1] == "default@2\n"
    assert Store().load("default").score(scenes(1)) == expected


def test_a_damaged_or_foreign_file_is_refused_whole(oodflow, demo, tmp_path):
    demo.export(path := tmp_path / "demo.oodflow")
    whole = path.read_bytes()
    assert Detector.load(path).score(scenes(2)) == demo.score(scenes(2))
    assert "another name" in oodflow("import", path)[2]
    flipped = [
        whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in (20, 50, len(whole) // 2, len(whole) - 1)
    ]
    cases = [(each, "damaged") for each in (*flipped, whole[:-1], whole[:30], whole + b"x")]
    for data, cause in [*cases, (b"", "is no detector"), (encoded(scenes(1)[0]), "is no detector")]:
        path.write_bytes(data)
        assert cause in oodflow("import", path, "--name", "mine")[2]
    assert Store().names() == ["demo"]
    with pytest.raises(OodflowError, match=r"\.oodflow or \.onnx"):
        demo.export(tmp_path / "demo.zip")


def test_pictures_are_kept_and_exported_only_when_asked_for(oodflow, detector, tmp_path):
    assert not Detector.fit(scenes(10), spaces=["pixels"]).album
    Store().save(detector, "shop")
    for flags in ([], ["--pictures"]):
        assert oodflow("export", "shop", "--output", "shop.oodflow", *flags)[0] == 0
        assert (b"data:image" in (tmp_path / "shop.oodflow").read_bytes()) == bool(flags)
        assert bool(Detector.load("shop.oodflow").album) == bool(flags)
