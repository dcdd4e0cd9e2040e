import pytest

from oodflow import Detector
from oodflow.config import FitConfig
from oodflow.inputs.data import Data
from oodflow.store import Store
from support.pictures import scenes

IMAGES = scenes(120, side=8)
FAST = {"spaces": ["pixel-ae"], "epochs": 4}
PAPER = {"spaces": ["pixels"], "recipe": "paper", "epochs": 4, "width": 8}


def interrupt(folder, options, at, images=IMAGES):
    """Gives the steps of that stage that were run."""
    steps = []

    def progress(stage, done, total):
        steps.extend([done] * (stage == at))
        if (stage, done) == (at, 3):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), pytest.MonkeyPatch.context() as patch:
        patch.setattr("oodflow.fitting.checkpoints._CHECKPOINT_SECONDS", 0)
        patch.setattr("oodflow.fitting.checkpoints._WORTH_KEEPING_SECONDS", 0)
        Detector.fit(images, checkpoints=folder, progress=progress, **options)
    return steps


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
    assert interrupt(tmp_path, FAST, "pixel-ae: autoencoder", IMAGES[1:]) == [1, 2, 3]


def test_damaged_checkpoints_are_passed_over(tmp_path):
    interrupt(tmp_path, FAST, "pixel-ae: autoencoder")
    for path in tmp_path.glob("*/*"):
        path.write_bytes(path.read_bytes()[:-9])
    assert interrupt(tmp_path, FAST, "pixel-ae: autoencoder") == [1, 2, 3]


def test_checkpoints_last_until_the_save(tmp_path, monkeypatch):
    monkeypatch.setattr("oodflow.fitting.checkpoints._WORTH_KEEPING_SECONDS", 0)
    store = Store(tmp_path)
    model = Detector.from_config(
        Data(IMAGES),
        FitConfig(recipe="paper", epochs=1, width=8, spaces=("pixels",)),
        "cpu",
        checkpoints=store.checkpoints,
    )
    assert list(tmp_path.glob("checkpoints/*/*"))
    store.save(model, "shop")
    assert not list(tmp_path.glob("checkpoints/*"))
