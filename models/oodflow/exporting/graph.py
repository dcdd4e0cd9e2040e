"""Joining the parts: framing, the pretrained networks, and one graph of torch's for all that follows them."""

from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper
from PIL import Image
from torch import Tensor, nn

from oodflow.encoders.backbone import BackboneEncoder
from oodflow.encoders.features import Features
from oodflow.encoders.names import PIXEL_AE
from oodflow.encoders.overviews import Overviews
from oodflow.encoders.pixel_ae import PixelAeEncoder
from oodflow.encoders.pretrained import PretrainedEncoder
from oodflow.errors import InputError
from oodflow.exporting import searching
from oodflow.exporting.framing import Framing
from oodflow.exporting.judging import Judge
from oodflow.exporting.operators import REWRITES
from oodflow.exporting.wiring import Wire, Wiring
from oodflow.inputs.formats.upright import Upright
from oodflow.inputs.frames import Frame
from oodflow.runtimes import graphs
from oodflow.signals.kinds import key_of
from oodflow.spaces.space import Space

if TYPE_CHECKING:
    from oodflow.detector import Detector

SURPRISES = "surprises"
"""A last output, for the check alone."""
_CPU = torch.device("cpu")
_GRID_AXES = (1, 2)


def whole_graph(model: "Detector") -> onnx.ModelProto:
    wiring, view = Wiring(), model.ensemble.view
    framing = Framing(view, Wire(wiring, "image"))
    rest = _Rest(model, view.frame(Upright.of(Image.new("RGB", view.usual_size))))
    inputs = [framing.stretched(*size) for size in rest.overviews.pictures]
    inputs += [framing.visible(*map(wiring.constant, size)) for size in rest.overviews.masks]
    examples = [*rest.overviews.pictures.values(), *rest.overviews.masks.values()]
    free_axes: list[tuple[int, ...]] = [()] * len(examples)
    for space, outputs in rest.outputs.items():
        encoder = space.encoder
        assert isinstance(encoder, PretrainedEncoder)
        wires, any_size = wiring.call(encoder.as_onnx(), [_picture(encoder, framing)]), encoder.example()[1]
        if space.bank:
            wires.append(framing.visible(*map(wires[-1].length, _GRID_AXES)))
        inputs, examples = inputs + wires, examples + outputs
        free_axes += [_GRID_AXES if any_size and each.ndim > 2 else () for each in outputs]
    score, p_value, heat, surprises = wiring.call(graphs.exported(rest, examples, free_axes, REWRITES), inputs)
    heat = framing.over_the_whole(heat.cast()).to("Unsqueeze", [0]).cast(np.float32)
    describe = helper.make_tensor_value_info
    return wiring.model(
        describe("image", TensorProto.UINT8, [1, "height", "width", 3]),
        [
            (score, describe("score", TensorProto.DOUBLE, [1])),
            (p_value, describe("p_value", TensorProto.DOUBLE, [1])),
            (heat, describe("heatmap", TensorProto.FLOAT, [1, "rows", "columns"])),
            (surprises, describe(SURPRISES, TensorProto.DOUBLE, ["signals"])),
        ],
    )


def _picture(encoder: PretrainedEncoder, framing: Framing) -> Wire:
    example, any_size = encoder.example()
    if not any_size:
        return framing.stretched(*example.shape[1:3])
    return framing.detail(encoder.detail_rule if isinstance(encoder, BackboneEncoder) else None)


class _Rest(nn.Module):
    """It takes the overviews, their masks, and each network's outputs with the mask of their grid."""

    @torch.no_grad()
    def __init__(self, model: "Detector", usual: Frame) -> None:
        super().__init__()
        self._ensemble, self._judge = model.ensemble, Judge(model.record.reference, model.feedback)
        self._heat_scale = model.heat_scale
        self.spaces = nn.ModuleList(spaces := [_in_float32(space) for space in model.ensemble.spaces])
        self.overviews, self.outputs = Overviews([usual], _CPU), dict[Space, list[Tensor]]()
        self._cells: dict[str, int] = {}
        for space in spaces:
            if isinstance(space.encoder, PretrainedEncoder):
                outputs = [each.clone() for each in space.encoder.runtime(next(space.encoder.pictures(usual)))]
                if space.bank:
                    self._cells[space.name] = space.encode([usual]).grids[0][..., 0].numel()
                    outputs = [_with_long_sides(each) if space.encoder.example()[1] else each for each in outputs]
                    outputs.append(torch.ones(outputs[-1].shape[:3], dtype=torch.bool))
                self.outputs[space] = outputs
            space.observed(self.overviews, _encoded(space, self.overviews, self.outputs.get(space, [])))

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        given = iter(inputs)
        values, traits, maps = (dict[str, Tensor]() for _ in range(3))
        pictures, masks = (
            {size: next(given) for size in each} for each in (self.overviews.pictures, self.overviews.masks)
        )
        overviews, heats = Overviews([], _CPU, pictures, masks), [torch.zeros(1, 1)]
        for space in self.spaces:
            assert isinstance(space, Space)
            outputs = list(islice(given, len(self.outputs.get(space, []))))
            found = space.with_signals(space.observed(overviews, _encoded(space, overviews, outputs)))
            if space.bank:
                maps[space.name], spot = searching.searched(space.bank, found.grids[0], outputs[-1][0])
                found.extras["spot"] = spot[None]
            elif space.name == PIXEL_AE:
                heats.append(found.grids[0][..., 0])
            values |= {key_of(space.name, kind): each for kind, each in found.values.items()}
            traits |= {key_of(space.name, name): each for name, each in space.traits(found).items()}
        for search in reversed(self._ensemble.searches):  # the first makes the map
            finest = int(np.argmax([self._cells[name] for name in search.spaces]))
            heats.append(searching.combined([maps[name] for name in search.spaces], search, finest))
            values[search.key] = searching.worst(heats[-1], search)
        surprises = self._judge.surprises(values, traits)
        return *self._judge.verdict(surprises), (heats[-1] / self._heat_scale).clamp(min=0), surprises


def _encoded(space: Space, overviews: Overviews, outputs: list[Tensor]) -> Features:
    if isinstance(space.encoder, PixelAeEncoder):
        return space.encoder.encode_overviews(overviews)
    assert isinstance(space.encoder, PretrainedEncoder)
    return space.encoder.features_of(outputs[:-1] if space.bank else outputs)


def _with_long_sides(output: Tensor) -> Tensor:
    """torch would take a side of 1 for a constant."""
    return output if output.ndim == 2 else output[:, :1, :1].repeat(1, 7, 11, 1)


def _in_float32(space: Space) -> Space:
    """A twin on the CPU. An int8 graph stays as it is; ONNX Runtime has no kernels for the other reduced forms."""
    if space.paper:
        raise InputError("a detector of the paper recipe cannot be exported to ONNX: fit with the fast recipe")
    if not isinstance(space.encoder, PixelAeEncoder | PretrainedEncoder):
        raise InputError(f"the {space.name} space cannot be exported to ONNX: fit without it")
    settings, full = dict(space.settings), {"precision": "float32"}
    if space.bank:
        settings["bank"] = settings["bank"] | full
    twin = Space(space.name, _CPU, settings | full, space.encoder.files)
    twin.load_state_dict(space.state_dict())
    return twin
