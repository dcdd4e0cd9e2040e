"""The scoring network is one batched module, and takes new signals."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from oodflow import Detector, Store
from oodflow.flows.whitening import Whitening
from oodflow.inputs.decode import decode
from oodflow.runtimes.batching import stacked
from oodflow.signals import registry
from oodflow.signals.base import Signal, SignalConfig, SignalOutput
from oodflow.signals.kinds import SignalKind
from support.pictures import assert_same_results, plates, scratched, touches

CPU = torch.device("cpu")
FLAW = (150, 30, 12, 12)
WAITING = ("_local_scalar_dense", "item", "nonzero", "masked_select", "unique", "is_nonzero", "_linalg_check_errors")


class Operators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.names.append(operator.overloadpacket.__name__)
        return operator(*args, **(kwargs or {}))


@pytest.fixture(scope="module")
def taught():
    """With every part that a default detector can have: a mask, both backbones, fine images and known defects."""
    mask = np.full((128, 192), 255, np.uint8)
    mask[90:110, 20:50] = 0
    detector = Detector.fit(plates(10), resolution=96, mask=mask, epochs=1, tolerance="none", device="cpu")
    marked = [scratched(image, FLAW) for image in plates(3, seed=1)]
    return detector.teach(fine=marked[0][::-1], defect=marked[1:])


def inputs_of(detector, count):
    frames = [decode(image, view=detector.view) for image in plates(count, seed=2)]
    return tuple(stacked(frames, detector.network.inputs, CPU).values())


@torch.inference_mode()
def test_sixteen_frames_take_as_many_operators_as_two_and_none_waits_for_the_device(taught, monkeypatch):
    few, many = inputs_of(taught, 2), inputs_of(taught, 16)
    taught.network(*few)
    for leaving_torch in ("numpy", "tolist"):
        monkeypatch.setattr(torch.Tensor, leaving_torch, None)
    with Operators() as for_few:
        taught.network(*few)
    with Operators() as for_many:
        output = taught.network(*many)

    assert len(for_few.names) == len(for_many.names) > 500
    assert not set(for_many.names) & set(WAITING)
    assert {each.dtype for each in many} == {torch.uint8, torch.bool}
    assert (output.score.shape, output.p_value.shape, output.anomaly_map.shape) == ((16,), (16,), (16, 8, 12))
    assert set(output.values) >= set(taught.manifest.signals)


@pytest.mark.slow
@torch.no_grad()
def test_torch_export_takes_it_whole(taught):
    program = torch.export.export(taught.network, inputs_of(taught, 2), strict=False).module()
    others = tuple(each.flip(0) for each in inputs_of(taught, 2))
    torch.testing.assert_close(program(*others).score, taught.network(*others).score, atol=1e-3, rtol=0)


def test_frames_of_mixed_shapes_are_grouped_and_come_back_in_order(inspector):
    images = [image[:, : 192 - 64 * (number % 3)] for number, image in enumerate(plates(9, seed=3))]
    together = [result.to_dict() for result in inspector.score(images)]
    assert_same_results(together, [inspector.score(image)[0].to_dict() for image in images])
    assert len({round(result["score"], 3) for result in together}) == 9


class Centroid(Signal):
    """A toy patch scorer: each patch's distance from the mean patch."""

    kind = SignalKind("centroid", "nearer to the mean patch", "further from the mean patch", "patches")

    def __init__(self, config):
        super().__init__(config)
        self.register_buffer("mean", torch.zeros(0))

    @classmethod
    def configure(cls, encoders, context):
        return [SignalConfig(spaces=[space]) for space, encoder in encoders.items() if encoder.has_patches]

    def observe(self, encoded):
        return {"mean": encoded.features["resnet18"].patches.mean((1, 2))}

    def fit(self, training, validation, begin):
        self.mean = training.tensors["mean"].mean(0)

    def forward(self, encoded):
        distances = (encoded.features["resnet18"].patches[:, 1:-1, 1:-1] - self.mean).norm(dim=3)
        return SignalOutput(distances.amax((1, 2)), torch.nn.functional.pad(distances, (1, 1, 1, 1)))


def test_a_new_patch_scorer_is_one_class_and_one_line_in_the_registry(monkeypatch, tmp_path):
    monkeypatch.setitem(registry.SIGNALS, "centroid", Centroid)
    monkeypatch.delitem(registry.SIGNALS, "patches")
    Store(tmp_path).save(Detector.fit(plates(12), spaces=["resnet18"], resolution=192, tolerance="none"), "toy")
    (result,) = Store(tmp_path).load("toy").score(scratched(plates(1, seed=1)[0], FLAW), explain=True)
    assert result.heatmap.signal == "resnet18/centroid"
    assert result.ood and touches(result.regions[0].box, FLAW)


@pytest.mark.parametrize(("count", "width", "left_out"), [(30, 50, 2), (200, 6, 40)])
def test_a_gaussian_leaves_a_group_out_in_closed_form(count, width, left_out):
    rows = torch.randn(count, width, generator=torch.Generator().manual_seed(0)) * torch.linspace(0.2, 2, width)
    whitening = Whitening(width)
    whitening.fit(rows[5:], rows[:5], on_both=True)
    ridge = float(whitening.ridge_share[0] / whitening.matrix[0].square().sum())
    rest = rows[left_out:].double()
    offsets = rows[:left_out] - rest.mean(0)
    covariance = rest.T.cov(correction=0) + ridge * torch.eye(width)
    expected = (offsets * torch.linalg.solve(covariance, offsets.T).T).sum(1)
    found = whitening.distances_without(rows[:left_out], rows[:left_out], count)
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=0)
