"""Exporting a detector, and running the graph in ONNX Runtime beside it before anyone gets the file."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import onnx
from PIL import Image

from oodflow.errors import UnavailableError
from oodflow.explain import boxes
from oodflow.exporting.framing import level_type
from oodflow.exporting.graph import TERMS, whole_graph
from oodflow.inputs.decode import Picture, decode, upright_image
from oodflow.inputs.formats.rasters import Raster, usual_white
from oodflow.inputs.view import View
from oodflow.runtimes.devices import naming_memory
from oodflow.runtimes.graphs import onnx_session

if TYPE_CHECKING:
    from oodflow.detector import Detector


class Tolerance(NamedTuple):
    """A score may differ by `fixed`, plus `share` of its size."""

    fixed: float
    share: float

    def holds(self, found: np.ndarray, expected: np.ndarray, times: float) -> bool:
        """The cells of a map are differences of larger numbers, so each is allowed a share of the map's peak."""
        size = np.abs(expected).max() if expected.ndim > 2 else np.abs(expected)
        allowed = times * (self.fixed + self.share * size)
        return found.shape == expected.shape and bool((np.abs(found - expected) <= allowed).all())

    def __str__(self) -> str:
        return f"{self.fixed:g} plus {self.share:.1%} of the score"


_IN_FULL = Tolerance(0.01, 0.001)
_REDUCED = Tolerance(0.3, 0.05)
_SLACK = {"score": 1, "heatmap": 1, TERMS: 3}
"""One signal among many swings more than their sum, and is compared only to find a fault that the sum hides."""


class Export(NamedTuple):
    file: bytes
    images: int
    largest_difference: float
    tolerance: Tolerance


@naming_memory()
def export(detector: "Detector", own_pictures: Iterable[Picture] = ()) -> Export:
    """It is checked on made-up images and on those given: the score, each signal's term in it, and the heat map."""
    view = detector.view
    graph = whole_graph(detector)
    tolerance = _IN_FULL if detector.precision == "float32" else _REDUCED
    session = onnx_session(graph.SerializeToString())
    differences = []
    for image in chain(_made_up(view), (_levels(picture, view) for picture in own_pictures)):
        expected = _expected(detector, image)
        found = dict(zip(expected, session.run(list(expected), {"image": image[None]}), strict=True))
        differences.append(float(abs(found["score"] - expected["score"])[0]))
        wrong = [name for name in expected if not tolerance.holds(found[name], expected[name], _SLACK[name])]
        if wrong:
            raise UnavailableError(
                f"the export was not written, since it disagrees with the detector on a test image, in {wrong[0]}. "
                f"Its score is {found['score'][0]:.3f} for {expected['score'][0]:.3f}; the tolerance is {tolerance}"
            )
    del graph.graph.output[-1]
    facts = {
        "detector": f"{detector.name}@{detector.version}",
        "alpha": detector.alpha,
        "threshold": detector.record.reference.threshold(detector.alpha),
        "min_size": detector.manifest.min_size or 0,
        "tolerance": tolerance,
    }
    onnx.helper.set_model_props(graph, {key: str(value) for key, value in facts.items()})
    return Export(graph.SerializeToString(), len(differences), max(differences), tolerance)


def _expected(detector: "Detector", image: np.ndarray) -> dict[str, np.ndarray]:
    picture = Image.fromarray(image) if image.dtype == np.uint8 else Raster(image, usual_white(image.dtype))
    frame = decode(picture, view=detector.view)
    (reading,) = detector.executor.read(detector.network, [frame])
    heat = np.zeros((1, 1)) if reading.anomaly_map is None else reading.anomaly_map.clip(min=0)
    return {
        "score": np.array([reading.score]),
        TERMS: reading.terms[None],
        "heatmap": boxes.over_the_whole(heat, frame)[None],
    }


def _levels(picture: Picture, view: View) -> np.ndarray:
    """A user's picture as the graph takes it."""
    if level_type(view) == np.uint8:
        return np.asarray(upright_image(picture).convert("RGB"))
    assert view.window
    return _in_window(np.asarray(upright_image(picture, window=view.window).convert("RGB")), view)


def _in_window(shades: np.ndarray, view: View) -> np.ndarray:
    """The levels that a detector which takes more than 8 bits sees as these shades."""
    kind = level_type(view)
    if kind == np.uint8 or view.window is None:
        return shades
    levels = view.window.low + shades * ((view.window.high - view.window.low) / 255)
    if view.window.white is not None:
        levels = levels.clip(0, view.window.white)
    return np.asarray(levels.round() if kind == np.uint16 else levels, kind)


def _made_up(view: View) -> Iterator[np.ndarray]:
    """Coloured clouds with grain: of the usual size, a little larger, and of another shape if the view takes one."""
    width, height = view.usual_size
    random = np.random.default_rng(0)
    sizes = [
        (width, height),
        (width * 9 // 8, height * 9 // 8),
        (width, height) if view.roi else (height + 9, width // 2 + 9),
    ]
    for number, size in enumerate(sizes):
        clouds = Image.fromarray(random.integers(64, 192, (4 << number, 4 << number, 3), np.uint8))
        grain = random.integers(8, size=(*size[::-1], 1), dtype=np.uint8)
        yield _in_window(np.asarray(clouds.resize(size, Image.Resampling.BICUBIC)) + grain, view)
