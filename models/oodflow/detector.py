"""A fitted detector: images in, results out."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from PIL import Image

from oodflow import versioning
from oodflow.config import FitConfig, Precision, ThresholdTarget, check_seed
from oodflow.encoders.pixel_ae import mean_picture_of
from oodflow.errors import InputError
from oodflow.explain.moves import is_fixed_scene
from oodflow.explain.reference_thumbnails import ReferenceThumbnails
from oodflow.explain.signatures import Signatures
from oodflow.extras import import_extra
from oodflow.fitting import lesson, pipeline, teaching
from oodflow.fitting.calibration import with_normal
from oodflow.fitting.checkpoints import Checkpoints
from oodflow.fitting.summary import Lesson
from oodflow.inputs.data import Data, Images, one_file
from oodflow.inputs.formats.multiframe import FrameSampling
from oodflow.inputs.limits import DEFAULT_LIMITS
from oodflow.inputs.masks import Masks
from oodflow.inputs.view import View
from oodflow.options import taking
from oodflow.progress import Progress, silent
from oodflow.results import Result
from oodflow.runtimes.arithmetic import with_autograd
from oodflow.runtimes.devices import choose_device, naming_memory
from oodflow.runtimes.training import Stage
from oodflow.scorer import Scorer
from oodflow.scoring.executor import Executor
from oodflow.scoring.feedback import HASH, Feedback
from oodflow.scoring.network import ScoringNetwork
from oodflow.scoring.spaces import Space, sample_images
from oodflow.set_drift import SetDrift, assess
from oodflow.signals.kinds import LIKELIHOOD, key_of
from oodflow.signals.likelihood import Likelihood
from oodflow.storage import bundle, probes
from oodflow.storage.damage import reporting_damage
from oodflow.storage.files import Files
from oodflow.storage.legacy import conversion
from oodflow.storage.manifest import Manifest
from oodflow.storage.outputs import replacing
from oodflow.storage.record import ALBUM, Record, Weights
from oodflow.storage.weights import arrays_of, network_of, take

_FEEDBACK = "feedback."


class Detector:
    """Get one from `Detector.fit`, `Detector.load` or `Store.load`.

    Wherever images are taken, they may be a path (to an image, video, folder, archive, array file or list of paths), an
    open file or its bytes, a PIL image, an array or tensor, a data set, or an iterable of any of these. Of a video,
    `every` takes each Nth frame, and `fps` so many a second; `start` and `end` cut it, in seconds. The path
    `clip.mp4#120` names one frame.
    """

    def __init__(
        self,
        network: ScoringNetwork,
        executor: Executor,
        record: Record,
        feedback: Feedback,
        album: ReferenceThumbnails,
        name: str | None = None,
        version: int | None = None,
    ) -> None:
        self.network = network
        self.executor = executor
        self.record = record
        self.feedback = feedback
        self.album = album
        self.name = name
        self.version = version
        self.base: str | None = None
        """The stored `name@version` that it was taught or calibrated from, until it is saved itself."""
        self.objection: str | None = None
        """Of the lesson that made it: why saving it does not make it current."""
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
        `tolerance` says how much change of light, colour, position and compression still counts as normal.

        `epochs` caps the autoencoder's training. Under the paper recipe it is the flow's length too, and `width` that
        of the flow's network. A reduced `precision` speeds up the pretrained networks whenever they run. Given a folder
        for `checkpoints`, the same call resumes a fit that was interrupted.
        """
        config = FitConfig(mask=None if mask is None else one_file(mask, "the mask"), **options)
        data = Data.of(images, FrameSampling(every, fps, for_fit=True, start=start, end=end))
        detector = cls.from_config(data, config, device, progress, os.fspath(checkpoints) if checkpoints else None)
        detector.forget_checkpoints()
        return detector

    @classmethod
    @naming_memory()
    @with_autograd()
    def from_config(
        cls, data: Data, config: FitConfig, device: str, progress: Progress = silent, checkpoints: str | None = None
    ) -> Self:
        folder = Files(checkpoints) if checkpoints else None
        chosen = choose_device(device)
        fitted = pipeline.fit(data, config, chosen, progress, folder)
        network = fitted.network
        feedback = Feedback(fitted.calibration.normal)
        network.fusion.adopt(feedback, fitted.calibration.scores)
        executor = Executor(network.spaces.values(), network.scorers.values(), fitted.view, chosen)
        record = versioning.first_record(fitted, executor, config)
        probes.verify(record.manifest, versioning.probe_values(network, executor, fitted.view), probes.UNREPEATABLE)
        detector = cls(network, executor, record, feedback, fitted.calibration.thumbnails)
        detector.checkpoints = fitted.checkpoints
        return detector

    @classmethod
    def load(cls, file: str | os.PathLike[str], *, device: str = "auto") -> Self:
        """Read a `.oodflow` file that `export` wrote. It needs no hub, no cache and no store."""
        record, weights, name, version = bundle.read(Path(file))
        with reporting_damage(os.fspath(file)):
            return cls.restore(record, weights, device, name, version)

    def export(self, file: str | os.PathLike[str], *, pictures: bool = False) -> None:
        """Write it with all its weights, as a `.oodflow` file for `load`, or as one `.onnx` graph.

        The pictures that it keeps of its images go into a `.oodflow` file only with `pictures`.
        """
        path = Path(file)
        with replacing(path, bundle.SUFFIX, ".onnx") as partial:
            if path.suffix.lower() == bundle.SUFFIX:
                partial.write_bytes(self.packed(pictures))
            else:
                partial.write_bytes(import_extra("oodflow.exporting.checking", "onnx").export(self).file)

    @naming_memory()
    @with_autograd()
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
        """A detector with the same models, and reference statistics from these normal images.

        It leaves out those that it was fitted on, and those that it was taught are defects.
        """
        data = Data.of(images, FrameSampling(every, fps, for_fit=True, start=start, end=end))
        old = self.manifest
        network = teaching.unshared(self.network, self.executor.device)
        known_defects = self.feedback.defects.labels.get(HASH, np.zeros(0, np.int64))
        found = pipeline.recalibrate(
            network,
            self.executor,
            self.view,
            old.tolerance,
            {key: statistics.low_is_strange for key, statistics in old.signals.items()},
            data,
            np.union1d(self.record.known_hashes, known_defects),
            bool(self.album),
            check_seed(seed),
            progress,
        )
        found.summary.training = old.images.training
        found.summary.products = old.images.products
        feedback = with_normal(self.feedback, found.normal)
        state = teaching.relearned(teaching.DetectorState(network, feedback, found.scores, old.kinds))
        changes = versioning.calibration_fields(found) | {"seed": seed, "threshold": None}
        scores = state.calibration_scores
        record = versioning.next_record(self.record, network, self.executor, found.values, scores, **changes)
        return self._derive(type(self)(network, self.executor, record, feedback, found.thumbnails))

    @naming_memory()
    @with_autograd()
    @taking(ThresholdTarget)
    def teach(
        self,
        *,
        fine: Images | None = None,
        defect: Images | None = None,
        masks: Images | None = None,
        progress: Progress = silent,
        **options: Any,
    ) -> Self:
        """A detector that passes images like the `fine` ones, and scores those like the `defect` ones higher.

        The subfolders of a `defect` folder name kinds of defect. `alpha` becomes its default, or else the least one
        that catches the share `catch` of the known defects; a `threshold` decides in place of either. The last of its
        `lessons` says how it does on defects that it was not trained on, and has an `objection` if it got worse.

        `masks` are picture files that are black but for the defects, each named as its image is.
        """
        target = ThresholdTarget(**options)
        good = teaching.corrections(None if fine is None else Data.of(fine), "fine", self.view, progress)
        bad = teaching.corrections(None if defect is None else Data.of(defect), "defect", self.view, progress)
        if masks is not None:
            bad = teaching.with_masks(bad, Masks(masks, DEFAULT_LIMITS), self.feedback)
        old = self.manifest
        before = teaching.DetectorState(self.network, self.feedback, self.record.calibration_scores, old.kinds)
        decision = lesson.Decision(old.alpha(), old.threshold, old.min_size)
        after, report = lesson.give(before, decision, self.executor, good, bad, target, progress)
        report.based_on = f"{self.name}@{self.version}" if self.name else None
        record = versioning.next_record(
            self.record,
            after.network,
            self.executor,
            self.record.calibration,
            after.calibration_scores,
            chosen_alpha=report.alpha if target.alpha or target.catch else old.chosen_alpha,
            threshold=report.threshold,
            min_size=report.min_size,
            kinds=after.kinds,
            lessons=[*old.lessons, report],
        )
        taught = self._derive(type(self)(after.network, self.executor, record, after.feedback, self.album))
        taught.objection = report.objection
        if old.min_size or report.min_size:
            count_before = Scorer(self, progress=progress).count_flagged
            count_after = Scorer(taught, progress=progress).count_flagged
            lesson.recount(report, count_before, count_after, good, bad)
        return taught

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
        return sample_images(
            [self.space(name) for name in self.spaces], count, check_seed(seed), Stage("sampling", progress)
        )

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
    def view(self) -> View:
        return self.manifest.view

    @cached_property
    def mean_picture(self) -> np.ndarray | None:
        """The mean of its normal images as a small grey square, if it has an autoencoder and they show one scene."""
        mean = mean_picture_of(self.network.spaces.values())
        return mean if mean is not None and is_fixed_scene(mean, self.record.reference) else None

    @cached_property
    def signatures(self) -> Signatures:
        return Signatures(self.feedback)

    def space(self, name: str | None = None) -> Space:
        """One of its spaces by itself: the first, unless one is named."""
        name = name or self.spaces[0]
        if name not in self.spaces:
            raise InputError(f"this detector has no space {name!r}; it has {', '.join(self.spaces)}")
        likelihood = self.network.scorers[key_of(name, LIKELIHOOD)]
        assert isinstance(likelihood, Likelihood)
        return Space(name, self.network.spaces[name], likelihood.density, self.executor)

    @classmethod
    @naming_memory()
    @with_autograd()
    def restore(cls, record: Record, weights: Weights, device: str, name: str | None, version: int | None) -> Self:
        """Rebuild a stored detector, and check that this machine reproduces its test scores."""
        manifest = record.manifest
        chosen = choose_device(device)
        weights = dict(conversion.weights(manifest, weights))
        feedback = Feedback.from_arrays(take(weights, _FEEDBACK))
        album = ReferenceThumbnails.from_arrays(take(weights, ALBUM))
        network = network_of(manifest, weights, chosen)
        network.fusion.adopt(feedback, record.calibration_scores)
        executor = Executor(network.spaces.values(), network.scorers.values(), manifest.view, chosen)
        probes.verify(manifest, versioning.probe_values(network, executor, manifest.view))
        return cls(network, executor, record, feedback, album, name, version)

    def __reduce__(self) -> tuple[Any, ...]:
        """As what a store would keep. Networks hold handles that no other process can use, and it may have no GPU."""
        device = "cpu" if self.executor.device == torch.device("cpu") else "auto"
        unsaved = {"base": self.base, "objection": self.objection}
        return type(self).restore, (self.record, self.weights(), device, self.name, self.version), unsaved

    def packed(self, pictures: bool = False) -> bytes:
        """As one file that needs no hub."""
        weights = self.weights(standalone=True)
        if not pictures:
            take(weights, ALBUM)
        return bundle.Bundle(self.record, weights, self.name, self.version).packed()

    def weights(self, standalone: bool = False) -> Weights:
        weights = arrays_of(self.network, standalone)
        weights |= {ALBUM + key: each for key, each in self.album.arrays().items()}
        return weights | {_FEEDBACK + key: each for key, each in self.feedback.arrays().items()}

    def forget_checkpoints(self) -> None:
        if self.checkpoints:
            self.checkpoints.forget()
        self.checkpoints = None
