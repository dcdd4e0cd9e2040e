"""One ONNX graph of a detector: the framing, then a trace of its scoring network, then the first box."""

from collections.abc import Mapping
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper
from PIL import Image
from torch import Tensor, nn

from oodflow.encoders.pretrained import PretrainedEncoder
from oodflow.errors import InputError
from oodflow.exporting.framing import Framing, level_type
from oodflow.exporting.operators import REWRITES
from oodflow.exporting.wiring import Wire, Wiring
from oodflow.flows.density import Density
from oodflow.inputs.formats.upright import Upright
from oodflow.inputs.specs import Detail, InputSpec, Mask
from oodflow.runtimes import graphs
from oodflow.runtimes.batching import stacked
from oodflow.scoring.network import ScoringNetwork
from oodflow.storage.weights import arrays_of, network_of

if TYPE_CHECKING:
    from oodflow.detector import Detector

TERMS = "terms"
"""A last output, for the check alone."""
_CPU = torch.device("cpu")
_GRID_AXES = (1, 2)


def whole_graph(detector: "Detector") -> onnx.ModelProto:
    """Each backbone is a graph of its own, since an int8 one is stored as such. The trace takes their outputs."""
    network = _in_float32(detector)
    view = detector.view
    wiring = Wiring()
    framing = Framing(view, Wire(wiring, "image"))
    usual = stacked([view.frame(Upright.of(Image.new("RGB", view.usual_size)))], network.inputs, _CPU)
    direct = [spec for spec in network.inputs if not isinstance(spec, Detail)]
    wires = [framing.input(spec) for spec in direct]
    examples = [usual[spec] for spec in direct]
    free_axes = [_GRID_AXES if isinstance(spec, Mask) and isinstance(spec.picture, Detail) else () for spec in direct]
    output_counts = {}
    for encoder in network.spaces.values():
        if isinstance(encoder, PretrainedEncoder):
            wires += wiring.call(encoder.as_onnx(), [framing.input(encoder.picture)])
            with torch.no_grad():
                outputs = [
                    each.clone(memory_format=torch.contiguous_format)
                    for each in encoder.backbone(usual[encoder.picture])
                ]
            examples += outputs
            any_size = isinstance(encoder.picture, Detail)
            free_axes += [_GRID_AXES if any_size and each.ndim == 4 else () for each in outputs]
            output_counts[encoder] = len(outputs)
    traced = graphs.exported(_Traced(network, direct, output_counts), examples, free_axes, REWRITES)
    score, p_value, heat, terms = wiring.call(traced, wires)
    heatmap = framing.over_the_whole(heat.cast()).to("Unsqueeze", [0]).cast(np.float32)
    describe = helper.make_tensor_value_info
    return wiring.model(
        describe("image", helper.np_dtype_to_tensor_dtype(level_type(view)), [1, "height", "width", 3]),
        [
            (score, describe("score", TensorProto.DOUBLE, [1])),
            (p_value, describe("p_value", TensorProto.DOUBLE, [1])),
            (heatmap, describe("heatmap", TensorProto.FLOAT, [1, "rows", "columns"])),
            (framing.first_box(heat.cast()).to("Unsqueeze", [0]), describe("box", TensorProto.INT64, [1, 4])),
            (terms, describe(TERMS, TensorProto.DOUBLE, [1, "signals"])),
        ],
    )


class _Traced(nn.Module):
    """The network, with each backbone replaced by its outputs, which follow the `direct` inputs."""

    def __init__(
        self, network: ScoringNetwork, direct: list[InputSpec], output_counts: Mapping[PretrainedEncoder, int]
    ) -> None:
        super().__init__()
        self.network = network
        self._direct = direct
        self._output_counts = list(output_counts.items())
        for encoder in output_counts:
            encoder.backbone = nn.Identity()

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        given = iter(tensors)
        inputs = {spec: next(given) for spec in self._direct}
        for encoder, count in self._output_counts:
            outputs = tuple(islice(given, count))
            encoder.backbone.forward = lambda _, outputs=outputs: outputs
        output = self.network(*(inputs.get(spec) for spec in self.network.inputs))
        heat = torch.zeros(1, 1) if output.anomaly_map is None else output.anomaly_map[0].clamp(min=0)
        return output.score, output.p_value, heat, output.terms


def _in_float32(detector: "Detector") -> ScoringNetwork:
    """A twin on the CPU. An int8 graph stays as it is; ONNX Runtime has no kernels for the other reduced forms."""
    if any(isinstance(module, Density) and module.needs_gradients for module in detector.network.modules()):
        raise InputError("a detector of the paper recipe cannot be exported to ONNX: fit with the fast recipe")
    for space, encoder in detector.network.spaces.items():
        if not encoder.exportable:
            raise InputError(f"the {space} space cannot be exported to ONNX: fit without it")
    manifest = detector.manifest.model_copy(deep=True)
    for record in manifest.spaces:
        record.settings["precision"] = "float32"
    network = network_of(manifest, arrays_of(detector.network, standalone=False), _CPU)
    network.fusion.adopt(detector.feedback, detector.record.calibration_scores)
    return network
