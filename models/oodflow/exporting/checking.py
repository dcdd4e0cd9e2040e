"""Exporting a detector, and running the graph in ONNX Runtime beside it before anyone gets the file."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import onnx
from PIL import Image

from oodflow.errors import UnavailableError
from oodflow.explain import boxes
from oodflow.exporting.graph import SURPRISES, whole_graph
from oodflow.inputs.decode import decode
from oodflow.inputs.view import View
from oodflow.runtimes.devices import naming_memory
from oodflow.runtimes.graphs import onnx_session
from oodflow.scoring.lessons import Shown

if TYPE_CHECKING:
    from oodflow.detector import Detector


class Tolerance(NamedTuple):
    """A score may differ by `fixed`, plus `share` of its size."""

    fixed: float
    share: float

    def holds(self, found: np.ndarray, expected: np.ndarray, times: float) -> bool:
        return found.shape == expected.shape and np.allclose(found, expected, times * self.share, times * self.fixed)

    def __str__(self) -> str:
        return f"{self.fixed:g} plus {self.share:.1%} of the score"


_IN_FULL, _REDUCED = Tolerance(0.01, 0.001), Tolerance(0.3, 0.05)
_SLACK = {"score": 1, "heatmap": 1, SURPRISES: 3}
"""One signal among many swings more than their sum, and is compared only to find a fault that the sum hides."""


class Export(NamedTuple):
    file: bytes
    images: int
    largest_difference: float
    tolerance: Tolerance


@naming_memory()
def export(model: "Detector", own_images: Iterable[np.ndarray] = ()) -> Export:
    """It is checked on made-up images and on those given: the score, each signal's part in it, and the heat map."""
    graph, differences = whole_graph(model), []
    tolerance = _IN_FULL if model.manifest.precision == "float32" else _REDUCED
    session = onnx_session(graph.SerializeToString())
    for image in chain(_made_up(model.ensemble.view), own_images):
        expected = _expected(model, image)
        found = dict(zip(expected, session.run(list(expected), {"image": image[None]}), strict=True))
        differences.append(float(abs(found["score"] - expected["score"])[0]))
        if wrong := [name for name in expected if not tolerance.holds(found[name], expected[name], _SLACK[name])]:
            raise UnavailableError(
                f"the export was not written, since it disagrees with the detector on a test image, in {wrong[0]}. "
                f"Its score is {found['score'][0]:.3f} for {expected['score'][0]:.3f}; the tolerance is {tolerance}"
            )
    del graph.graph.output[-1]
    facts = {"detector": f"{model.name}@{model.version}", "alpha": model.manifest.alpha(), "tolerance": tolerance}
    onnx.helper.set_model_props(graph, {key: str(value) for key, value in facts.items()})
    return Export(graph.SerializeToString(), len(differences), max(differences), tolerance)


def _expected(model: "Detector", image: np.ndarray) -> dict[str, np.ndarray]:
    frame, reference = decode(Image.fromarray(image), view=model.ensemble.view), model.record.reference
    reading = model.ensemble.read([frame])
    _, surprises = model.feedback.judge(Shown(model.ensemble.traits(reading), reading.values), reference)
    heat = reading.maps[0].cpu().numpy().clip(min=0) / model.heat_scale if reading.maps else np.zeros((1, 1))
    return {
        "score": reference.fused(surprises),
        SURPRISES: np.concatenate(list(surprises.values())),
        "heatmap": boxes.over_the_whole(heat, frame)[None],
    }


def _made_up(view: View) -> Iterator[np.ndarray]:
    """Coloured clouds with grain: of the usual size, a little larger, and of another shape if the view takes one."""
    (width, height), random = view.usual_size, np.random.default_rng(0)
    sizes = [
        (width, height),
        (width * 9 // 8, height * 9 // 8),
        (width, height) if view.roi else (height + 9, width // 2 + 9),
    ]
    for number, size in enumerate(sizes):
        clouds = Image.fromarray(random.integers(64, 192, (4 << number, 4 << number, 3), np.uint8))
        yield np.asarray(clouds.resize(size, Image.Resampling.BICUBIC)) + random.integers(
            8, size=(*size[::-1], 1), dtype=np.uint8
        )
