"""A fitted detector: images in, results out."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image

from oodflow.errors import InputError
from oodflow.evaluation import drifting
from oodflow.fitting.intake import Lesson
from oodflow.images.data import Data, Images, one_file
from oodflow.images.reels import Thinning
from oodflow.model import Model
from oodflow.plan import Aim, DensityName, Plan, Precision, PresetName, Recipe, check_seed, read_roi, read_window
from oodflow.progress import Progress, silent
from oodflow.results import Result
from oodflow.runtimes.training import Stage
from oodflow.scorer import Scorer
from oodflow.spaces.sampling import sample_images
from oodflow.storage import bundle
from oodflow.storage.outputs import replacing


class Detector:
    """Get one from `Detector.fit`, `Detector.load` or `Store.load`.

    Wherever images are taken, they may be a path (to an image, video, folder, archive, array file or list of paths), an
    open file or its bytes, a PIL image, an array or tensor, a data set, or an iterable of any of these. Of a video,
    `every` takes each Nth frame, and `fps` so many a second.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self.name, self.version = model.name, model.version

    @classmethod
    def fit(
        cls,
        images: Images,
        *,
        preset: PresetName = "balanced",
        resolution: int | None = None,
        roi: Sequence[int] | str | None = None,
        mask: str | os.PathLike[str] | bytes | Image.Image | np.ndarray | None = None,
        window: Sequence[float] | str | None = None,
        every: int | None = None,
        fps: float | None = None,
        spaces: Sequence[str] | None = None,
        recipe: Recipe = "fast",
        density: DensityName = "cfm",
        precision: Precision = "float32",
        epochs: int | None = None,
        width: int | None = None,
        alpha: float | None = None,
        pictures: bool = True,
        seed: int = 0,
        device: str = "auto",
        progress: Progress = silent,
        checkpoints: str | os.PathLike[str] | None = None,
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
        plan = Plan(
            recipe=recipe,
            epochs=epochs,
            width=width,
            density=density,
            precision=precision,
            preset=preset,
            resolution=resolution,
            roi=read_roi(roi),
            mask=None if mask is None else one_file(mask, "the mask"),
            spaces=(spaces,) if isinstance(spaces, str) else tuple(spaces or ()),
            seed=seed,
            alpha=alpha,
            window=read_window(window),
            pictures=pictures,
        )
        data = Data.of(images, Thinning(every, fps, for_fit=True))
        model = Model.fit(data, plan, device, progress, os.fspath(checkpoints) if checkpoints else None)
        model.forget_checkpoints()
        return cls(model)

    @classmethod
    def load(cls, file: str | os.PathLike[str], *, device: str = "auto") -> Self:
        """Read a `.oodflow` file that `export` wrote. It needs no hub, no cache and no store."""
        return cls(Model.unpacked(Path(file), device))

    def export(self, file: str | os.PathLike[str]) -> None:
        """Write it with all its weights, as a `.oodflow` file for `load`, or as one `.onnx` graph."""
        with replacing(path := Path(file), bundle.SUFFIX, ".onnx") as partial:
            if path.suffix.lower() == bundle.SUFFIX:
                partial.write_bytes(self._model.packed())
            else:
                from oodflow.exporting import checking

                partial.write_bytes(checking.export(self._model).file)

    def calibrate(
        self,
        images: Images,
        *,
        every: int | None = None,
        fps: float | None = None,
        seed: int = 0,
        progress: Progress = silent,
    ) -> Self:
        """A detector with the same models, and reference statistics from these normal images."""
        return type(self)(self._model.calibrated(Data.of(images, Thinning(every, fps, for_fit=True)), seed, progress))

    def teach(
        self,
        *,
        fine: Images | None = None,
        defect: Images | None = None,
        alpha: float | None = None,
        catch: float | None = None,
        progress: Progress = silent,
    ) -> Self:
        """A detector that passes images like the `fine` ones, and scores those like the `defect` ones higher.

        `alpha` becomes its default, or else the least one that catches the share `catch` of the known defects.
        """
        given = (None if images is None else Data.of(images) for images in (fine, defect))
        return type(self)(self._model.taught(next(given), next(given), Aim(alpha, catch), progress))

    def score(
        self,
        images: Images,
        *,
        alpha: float | None = None,
        explain: bool = False,
        every: int | None = None,
        fps: float | None = None,
    ) -> list[Result]:
        """One result for each image, in order. An unreadable image gets a result with `error` set."""
        data = Data.of(images, Thinning(every, fps))
        return [scored.result for scored in Scorer(self._model, alpha, explain).stream(data)]

    def stream(
        self,
        images: Images,
        *,
        alpha: float | None = None,
        explain: bool = False,
        every: int | None = None,
        fps: float | None = None,
        batch_size: int = 1,
    ) -> Iterator[Result]:
        """The same results as they are made, for a source that may never end. It reads `batch_size` at a time."""
        if batch_size < 1:
            raise InputError(f"the batch size must be at least 1, not {batch_size}")
        data = Data.of(images, Thinning(every, fps))
        return (scored.result for scored in Scorer(self._model, alpha, explain).stream(data, batch_size))

    def drift(
        self, images: Images, *, every: int | None = None, fps: float | None = None, progress: Progress = silent
    ) -> drifting.SetDrift:
        """Whether at least 20 images, taken together, differ from the normal ones. `moved` says how, in words."""
        return drifting.assess(self._model, Data.of(images, Thinning(every, fps)), progress)

    def sample(self, count: int, *, seed: int = 0, progress: Progress = silent) -> np.ndarray:
        """New images from the flow of the first space that has a decoder: uint8, count x H x W x 3."""
        if count < 1:
            raise InputError(f"the count must be at least 1, not {count}")
        return sample_images(self._model.ensemble.spaces, count, check_seed(seed), Stage("sampling", progress))

    @property
    def spaces(self) -> list[str]:
        """The names of the ways in which it looks at an image."""
        return self._model.manifest.space_names

    @property
    def lessons(self) -> list[Lesson]:
        """What it has been taught, the oldest first, with counts from before and after."""
        return list(self._model.manifest.lessons)

    @property
    def precision(self) -> Precision:
        """The arithmetic in which its pretrained networks run."""
        return self._model.manifest.precision

    @property
    def alpha(self) -> float:
        """The default false-alarm rate: the one stored, or 0.01, but no less than the calibration set allows."""
        return self._model.manifest.alpha()

    @property
    def false_alarm_interval(self) -> tuple[float, float]:
        """Where this detector's true false-alarm rate at `alpha` lies, with 95% probability."""
        return self._model.manifest.false_alarm_interval

    @property
    def smallest_flaw(self) -> int | None:
        """About the least width of a defect that it can hope to see, in pixels of the images it was fitted on."""
        return self._model.manifest.view.smallest_flaw
