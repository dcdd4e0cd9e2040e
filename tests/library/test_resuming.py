import pytest

from oodflow import Detector
from support.pictures import scenes

IMAGES = scenes(120, side=8)
FAST = {"spaces": ["pixel-ae"], "epochs": 4}
PAPER = {"spaces": ["pixels"], "recipe": "paper", "epochs": 4, "width": 8}


@pytest.fixture(autouse=True)
def checkpoint_every_step(monkeypatch):
    monkeypatch.setattr("oodflow.fitting.checkpoints._CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr("oodflow.fitting.checkpoints._WORTH_KEEPING_SECONDS", 0)


def interrupt(folder, options, at):
    def progress(stage, done, total):
        if (stage, done) == (at, 3):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Detector.fit(IMAGES, checkpoints=folder, progress=progress, **options)


@pytest.mark.parametrize(
    ("options", "stage"), [(FAST, "pixel-ae: autoencoder"), (FAST, "pixel-ae: flow"), (PAPER, "pixels: flow")]
)
def test_a_resumed_fit_ends_as_an_undisturbed_one(tmp_path, options, stage):
    interrupt(tmp_path, options, stage)
    reports = []
    resumed = Detector.fit(IMAGES, checkpoints=tmp_path, progress=lambda *report: reports.append(report), **options)

    assert next(done for name, done, _ in reports if name == stage) == 4
    assert resumed.score(scenes(3, seed=1)) == Detector.fit(IMAGES, **options).score(scenes(3, seed=1))
    assert list(tmp_path.iterdir()) == []


def test_other_images_start_afresh(tmp_path):
    interrupt(tmp_path, FAST, "pixel-ae: autoencoder")
    reports = []
    Detector.fit(IMAGES[1:], checkpoints=tmp_path, progress=lambda *report: reports.append(report), **FAST)
    assert next(done for name, done, _ in reports if name == "pixel-ae: autoencoder") == 1
