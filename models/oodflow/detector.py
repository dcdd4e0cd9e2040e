"""A fitted detector: images in, results out."""

import os
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torch import nn

from oodflow.config import FitConfig, Precision, ThresholdTarget, check_seed
from oodflow.errors import InputError
from oodflow.explain.reference_thumbnails import ReferenceThumbnails
from oodflow.fitting import pipeline, teaching
from oodflow.fitting.checkpoints import Checkpoints
from oodflow.fitting.summary import Lesson
from oodflow.inputs.data import Data, Images, one_file
from oodflow.inputs.formats.multiframe import FrameSampling
from oodflow.options import taking
from oodflow.progress import Progress, silent
from oodflow.results import Result
from oodflow.runtimes.devices import choose_device, naming_memory
from oodflow.runtimes.training import Stage
from oodflow.scorer import Scorer
from oodflow.scoring.lessons import Lessons
from oodflow.scoring.reference import Reference
from oodflow.scoring.statistics import Histogram
from oodflow.set_drift import SetDrift, assess
from oodflow.spaces.ensemble import Ensemble
from oodflow.spaces.sampling import sample_images
from oodflow.spaces.space import Space
from oodflow.storage import bundle, probes
from oodflow.storage.damage import reporting_damage
from oodflow.storage.files import Files
from oodflow.storage.manifest import FORMAT_VERSION, Manifest, SpaceRecord
from oodflow.storage.outputs import replacing
from oodflow.storage.record import ALBUM, Record, Weights

_LESSONS, _FILES = "lessons.", "files."


class Detector:
    """Get one from `Detector.fit`, `Detector.load` or `Store.load`.

    Wherever images are taken, they may be a path (to an image, video, folder, archive, array file or list of paths), an
    open file or its bytes, a PIL image, an array or tensor, a data set, or an iterable of any of these. Of a video,
    `every` takes each Nth frame, and `fps` so many a second; `start` and `end` cut it, in seconds. The path
    `clip.mp4#120` names one frame.
    """

    def __init__(
        self,
        ensemble: Ensemble,
        record: Record,
        feedback: Lessons,
        album: ReferenceThumbnails,
        name: str | None = None,
        version: int | None = None,
    ) -> None:
        self.ensemble = ensemble
        self.record = record
        self.feedback = feedback
        self.album = album
        self.name = name
        self.version = version
        self.base: str | None = None
        """The stored `name@version` that it was taught or calibrated from, until it is saved itself."""
        self.checkpoints: Checkpoints | None = None
        """Of the fit that made it. They are needed until it is saved."""

    @classmethod
    @taking(FitConfig)
    def fit(
        cls,
        images: Images,
        *,
        mask: str | os.PathLike[str] | bytes | Image.Image | np.ndarray | None = None,
        every: int | None = None,
        fps: float | None = None,
        start: float | None = None,
        end: float | None = None,
        device: str = "auto",
        progress: Progress = silent,
        checkpoints: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> Self:
        """Learn what is normal from at least 10 unlabelled images.

        `roi` is x, y, width and height in pixels of the upright images. In a `mask`, white is looked at and black is
        ignored. `resolution` is the long side at which that region is searched for defects. `spaces` replace the
        preset's. `alpha` is stored as the default. `window` is the lowest and highest level that it sees; for images of
        more than 8 bits it is chosen from them. With `pictures`, it keeps small ones of some images, for the web page.

        `epochs` caps the autoencoder's training. Under the paper recipe it is the flow's length too, and `width` that
        of the flow's network. A reduced `precision` speeds up the pretrained networks whenever they run. Given a folder
        for `checkpoints`, the same call resumes a fit that was interrupted.
        """
        plan = FitConfig(mask=None if mask is None else one_file(mask, "the mask"), **options)
        data = Data.of(images, FrameSampling(every, fps, for_fit=True, start=start, end=end))
        detector = cls.from_config(data, plan, device, progress, os.fspath(checkpoints) if checkpoints else None)
        detector.forget_checkpoints()
        return detector

    @classmethod
    @naming_memory()
    def from_config(
        cls, data: Data, plan: FitConfig, device: str, progress: Progress = silent, checkpoints: str | None = None
    ) -> Self:
        folder = Files(checkpoints) if checkpoints else None
        ensemble, calibration, kept = pipeline.fit(data, plan, choose_device(device), progress, folder)
        preset = None if plan.spaces or plan.paper else plan.preset
        record = _record(ensemble, calibration, preset=preset, seed=plan.seed, chosen_alpha=plan.alpha)
        probes.verify(record.manifest, ensemble.read(probes.frames(ensemble.view)).values, probes.UNREPEATABLE)
        detector = cls(ensemble, record, Lessons(calibration.traits), calibration.album)
        detector.checkpoints = kept
        return detector

    @classmethod
    def load(cls, file: str | os.PathLike[str], *, device: str = "auto") -> Self:
        """Read a `.oodflow` file that `export` wrote. It needs no hub, no cache and no store."""
        record, weights, name, version = bundle.read(Path(file))
        with reporting_damage(os.fspath(file)):
            return cls.restore(record, weights, device, name, version)

    def export(self, file: str | os.PathLike[str]) -> None:
        """Write it with all its weights, as a `.oodflow` file for `load`, or as one `.onnx` graph."""
        with replacing(path := Path(file), bundle.SUFFIX, ".onnx") as partial:
            if path.suffix.lower() == bundle.SUFFIX:
                partial.write_bytes(self.packed())
            else:
                from oodflow.exporting import checking

                partial.write_bytes(checking.export(self).file)

    @naming_memory()
    def calibrate(
        self,
        images: Images,
        *,
        every: int | None = None,
        fps: float | None = None,
        start: float | None = None,
        end: float | None = None,
        seed: int = 0,
        progress: Progress = silent,
    ) -> Self:
        """A detector with the same models, and reference statistics from these normal images."""
        data = Data.of(images, FrameSampling(every, fps, for_fit=True, start=start, end=end))
        old = self.manifest
        found = pipeline.calibrate(
            self.ensemble, data, self.record.known_hashes, old.weights, bool(self.album), check_seed(seed), progress
        )
        lessons = replace(self.feedback, normal=found.traits)
        found.reference, found.intake.training = lessons.applied_to(found.reference), old.images.training
        kept = {"preset": old.preset, "chosen_alpha": old.chosen_alpha, "lessons": old.lessons}
        return self._derive(
            type(self)(self.ensemble, _record(self.ensemble, found, seed=seed, **kept), lessons, found.album)
        )

    @naming_memory()
    @taking(ThresholdTarget)
    def teach(
        self, *, fine: Images | None = None, defect: Images | None = None, progress: Progress = silent, **options: Any
    ) -> Self:
        """A detector that passes images like the `fine` ones, and scores those like the `defect` ones higher.

        `alpha` becomes its default, or else the least one that catches the share `catch` of the known defects.
        """
        aim = ThresholdTarget(**options)
        fine = None if fine is None else Data.of(fine)
        defects = None if defect is None else Data.of(defect)
        old = self.manifest
        before = teaching.DetectorState(self.ensemble, self.record.reference, self.feedback, old.alpha())
        after, lesson = teaching.teach(before, fine, defects, aim, progress)
        lesson.based_on = f"{self.name}@{self.version}" if self.name else None
        spaces = zip(old.spaces, after.ensemble.spaces, strict=True)
        changes = _measured(after.ensemble, after.reference) | {
            "spaces": [stored.model_copy(update={"settings": space.settings}) for stored, space in spaces],
            "chosen_alpha": after.alpha if aim.alpha or aim.catch else old.chosen_alpha,
            "lessons": [*old.lessons, lesson],
        }
        record = Record(old.model_copy(update=changes), after.reference.calibration, self.record.known_hashes)
        return self._derive(type(self)(after.ensemble, record, after.lessons, self.album))

    def _derive(self, new: Self) -> Self:
        """Note the base of a detector that was made from this one. It becomes current only if its base still is."""
        new.base = f"{self.name}@{self.version}" if self.name else self.base
        return new

    def score(
        self,
        images: Images,
        *,
        alpha: float | None = None,
        explain: bool = False,
        every: int | None = None,
        fps: float | None = None,
        start: float | None = None,
        end: float | None = None,
    ) -> list[Result]:
        """One result for each image, in order. An unreadable image gets a result with `error` set."""
        data = Data.of(images, FrameSampling(every, fps, start=start, end=end))
        return [scored.result for scored in Scorer(self, alpha, explain).stream(data)]

    def stream(
        self,
        images: Images,
        *,
        alpha: float | None = None,
        explain: bool = False,
        every: int | None = None,
        fps: float | None = None,
        start: float | None = None,
        end: float | None = None,
        batch_size: int = 1,
    ) -> Iterator[Result]:
        """The same results as they are made, for a source that may never end. It reads `batch_size` at a time."""
        if batch_size < 1:
            raise InputError(f"the batch size must be at least 1, not {batch_size}")
        data = Data.of(images, FrameSampling(every, fps, start=start, end=end))
        return (scored.result for scored in Scorer(self, alpha, explain).stream(data, batch_size))

    def drift(
        self,
        images: Images,
        *,
        every: int | None = None,
        fps: float | None = None,
        start: float | None = None,
        end: float | None = None,
        progress: Progress = silent,
    ) -> SetDrift:
        """Whether at least 20 images, taken together, differ from the normal ones. `moved` says how, in words."""
        return assess(self, Data.of(images, FrameSampling(every, fps, start=start, end=end)), progress)

    def sample(self, count: int, *, seed: int = 0, progress: Progress = silent) -> np.ndarray:
        """New images from the flow of the first space that has a decoder: uint8, count x H x W x 3."""
        if count < 1:
            raise InputError(f"the count must be at least 1, not {count}")
        return sample_images(self.ensemble.spaces, count, check_seed(seed), Stage("sampling", progress))

    @property
    def spaces(self) -> list[str]:
        """The names of the ways in which it looks at an image."""
        return self.manifest.space_names

    @property
    def lessons(self) -> list[Lesson]:
        """What it has been taught, the oldest first, with counts from before and after."""
        return list(self.manifest.lessons)

    @property
    def precision(self) -> Precision:
        """The arithmetic in which its pretrained networks run."""
        return self.manifest.precision

    @property
    def alpha(self) -> float:
        """The default false-alarm rate: the one stored, or 0.01, but no less than the calibration set allows."""
        return self.manifest.alpha()

    @property
    def false_alarm_interval(self) -> tuple[float, float]:
        """Where this detector's true false-alarm rate at `alpha` lies, with 95% probability."""
        return self.manifest.false_alarm_interval

    @property
    def smallest_flaw(self) -> int | None:
        """About the least width of a defect that it can hope to see, in pixels of the images it was fitted on."""
        return self.manifest.view.smallest_flaw

    @property
    def manifest(self) -> Manifest:
        return self.record.manifest

    @property
    def heat_scale(self) -> float:
        """What maps are divided by, so that few normal images pass 1 anywhere."""
        mapping = self.ensemble.mapping_spaces
        return next((space.heat_scale for space in self.manifest.spaces if space.name in mapping), 1)

    @classmethod
    @naming_memory()
    def restore(cls, record: Record, weights: Weights, device: str, name: str | None, version: int | None) -> Self:
        """Checks that this machine reproduces the stored test scores."""
        manifest, chosen = record.manifest, choose_device(device)
        taught, pictures, spaces = _taken(weights, _LESSONS), _taken(weights, ALBUM), []
        for number, space in enumerate(manifest.spaces):
            files = {file: data.tobytes() for file, data in _taken(weights, f"{_FILES}{number}.").items()}
            spaces.append(Space(space.name, chosen, space.settings, files))
        nn.ModuleList(spaces).load_state_dict({key: torch.tensor(each) for key, each in weights.items()})
        ensemble = Ensemble(manifest.view, spaces, manifest.searches)
        probes.verify(manifest, ensemble.read(probes.frames(manifest.view)).values)
        return cls(
            ensemble, record, Lessons.from_arrays(taught), ReferenceThumbnails.from_arrays(pictures), name, version
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """As what a store would keep. Networks hold handles that no other process can use, and it may have no GPU."""
        device = "cpu" if self.ensemble.space().device.type == "cpu" else "auto"
        return type(self).restore, (self.record, self.weights(), device, self.name, self.version)

    def packed(self) -> bytes:
        """As one file that needs no hub."""
        return bundle.Bundle(self.record, self.weights(standalone=True), self.name, self.version).packed()

    def weights(self, standalone: bool = False) -> Weights:
        state = nn.ModuleList(self.ensemble.spaces).state_dict()
        weights = {key: tensor.cpu().contiguous().numpy() for key, tensor in state.items()}
        for number, space in enumerate(self.ensemble.spaces):
            files = (space.encoder.standalone_files() if standalone else space.encoder.files).items()
            weights |= {f"{_FILES}{number}.{file}": np.frombuffer(data, np.uint8) for file, data in files}
        weights |= {ALBUM + key: each for key, each in self.album.arrays().items()}
        return weights | {_LESSONS + key: np.ascontiguousarray(each) for key, each in self.feedback.arrays().items()}

    def forget_checkpoints(self) -> None:
        if self.checkpoints:
            self.checkpoints.forget()
        self.checkpoints = None


def _taken(weights: Weights, prefix: str) -> Weights:
    return {key.removeprefix(prefix): weights.pop(key) for key in list(weights) if key.startswith(prefix)}


def _record(ensemble: Ensemble, calibration: pipeline.Calibration, **chosen: Any) -> Record:
    spaces = [
        SpaceRecord(
            name=space.name,
            settings=space.settings,
            evaluations=space.density.evaluations,
            flow_gain=calibration.flow_gains[space.name],
            heat_scale=calibration.heat_scale if space.name in ensemble.mapping_spaces else 1,
        )
        for space in ensemble.spaces
    ]
    manifest = Manifest(
        images=calibration.intake,
        view=ensemble.view,
        spaces=spaces,
        searches=ensemble.searches,
        strangest=calibration.strangest,
        **_measured(ensemble, calibration.reference),
        **chosen,
    )
    return Record(manifest, calibration.reference.calibration, calibration.known_hashes)


def _measured(ensemble: Ensemble, reference: Reference) -> dict[str, Any]:
    """The fields of a manifest that every new version has afresh."""
    probed = ensemble.read(probes.frames(ensemble.view)).values
    return {
        "format_version": FORMAT_VERSION,
        "created": datetime.now(UTC),
        "signals": reference.statistics,
        "weights": reference.weights,
        "score_histogram": Histogram.of(reference.calibration_scores),
        "probes": {key: probed[key].tolist() for key in reference.statistics if key in probed},
    }
