"""Writing the parts of an ONNX graph that work out sizes, and joining torch's graphs to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from oodflow.runtimes.graphs import OPSET

_IR_VERSION = 10


class Wiring:
    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def constant(self, values: Any, kind: type = np.float64) -> "Wire":
        self._constants.append(numpy_helper.from_array(np.array(values, kind), f"constant_{len(self._constants)}"))
        return Wire(self, self._constants[-1].name)

    def node(self, kind: str, *inputs: Any, name: str | None = None, **attributes: Any) -> "Wire":
        """A plain number among the inputs becomes a double, and a list becomes whole numbers, as axes are."""
        wires = (
            each if isinstance(each, Wire) else self.constant(each, np.int64 if isinstance(each, list) else np.float64)
            for each in inputs
        )
        name = name or f"{kind}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, [wire.name for wire in wires], [name], name, **attributes))
        return Wire(self, name)

    def call(self, model: onnx.ModelProto, inputs: Sequence["Wire"]) -> list["Wire"]:
        graph = onnx.compose.add_prefix_graph(model.graph, f"part_{len(self._nodes)}/")
        for wire, taken in zip(inputs, graph.input, strict=True):
            self.node("Identity", wire, name=taken.name)
        self._nodes.extend(graph.node)
        self._constants.extend(graph.initializer)
        return [Wire(self, output.name) for output in graph.output]

    def model(self, taken: onnx.ValueInfoProto, given: Sequence[tuple["Wire", onnx.ValueInfoProto]]) -> onnx.ModelProto:
        for wire, output in given:
            self.node("Identity", wire, name=output.name)
        used = {name for node in self._nodes for name in node.input}
        constants = [each for each in self._constants if each.name in used]
        graph = helper.make_graph(self._nodes, "oodflow", [taken], [output for _, output in given], constants)
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="oodflow")


@dataclass(frozen=True)
class Wire:
    """A value in the graph. All arithmetic is in doubles, which hold sizes and sums of pixels exactly."""

    wiring: Wiring
    name: str

    def to(self, kind: str, *others: Any, **attributes: Any) -> "Wire":
        """Through a node whose first input it is."""
        return self.wiring.node(kind, self, *others, **attributes)

    def cast(self, kind: type = np.float64) -> "Wire":
        return self.to("Cast", to=helper.np_dtype_to_tensor_dtype(np.dtype(kind)))

    def length(self, axis: int) -> "Wire":
        return self.to("Shape", start=axis, end=axis + 1).to("Squeeze").cast()

    def counted(self) -> "Wire":
        """0, 1 and so on, up to below this number."""
        return self.wiring.node("Range", 0, self, 1)

    def column(self) -> "Wire":
        return self.to("Unsqueeze", [-1])

    def clip(self, low: "Number", high: "Number") -> "Wire":
        return self.to("Max", low).to("Min", high)

    def take(self, places: "Wire", axis: int) -> "Wire":
        return self.to("Gather", places.cast(np.int64), axis=axis)

    def with_others(self, *numbers: "Number") -> "Wire":
        """This number and those, as a list of whole numbers."""
        each = [self.wiring.node("Unsqueeze", number, [0]) for number in (self, *numbers)]
        return self.wiring.node("Concat", *each, axis=0).cast(np.int64)

    def __add__(self, other: "Number") -> "Wire":
        return self.to("Add", other)

    def __sub__(self, other: "Number") -> "Wire":
        return self.to("Sub", other)

    def __mul__(self, other: "Number") -> "Wire":
        return self.to("Mul", other)

    def __truediv__(self, other: "Number") -> "Wire":
        return self.to("Div", other)

    def __floordiv__(self, other: "Number") -> "Wire":
        return (self / other).to("Floor")

    def __lt__(self, other: "Number") -> "Wire":
        """1 or 0."""
        return self.to("Less", other).cast()

    def __ge__(self, other: "Number") -> "Wire":
        return self.to("GreaterOrEqual", other).cast()

    def equals(self, other: "Number") -> "Wire":
        return (self - other).to("Abs") < 0.5


Number = Wire | float
