"""The bodies of the Open Inference Protocol, with its binary extension: a JSON header, and then raw tensors."""

import base64
import json
import math
import struct
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import numpy as np
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel, Field, NonNegativeInt, ValidationError, model_validator

from oodflow.errors import InputError
from oodflow_service.middleware.unknown_parameters import nearest_name
from oodflow_service.state import SOURCE_RULE

HEADER_LENGTH = "Inference-Header-Content-Length"
OUTPUTS = {"score": "FP64", "p_value": "FP64", "ood": "BOOL"}
_TYPES = {"UINT8": "u1", "FP32": "<f4", "FP64": "<f8", "BOOL": "?"}
_LENGTH = struct.Struct("<I")


class _TensorParameters(BaseModel):
    binary_data_size: NonNegativeInt | None = None
    binary_data: bool | None = None


class Input(BaseModel):
    name: Literal["image", "vectors"]
    shape: list[NonNegativeInt] = Field(min_length=1, max_length=4)
    datatype: Literal["BYTES", "UINT8", "FP32", "FP64"]
    parameters: _TensorParameters = _TensorParameters()
    data: list[Any] | None = None

    def array(self, binary: memoryview) -> np.ndarray:
        try:
            if self._is_binary(binary):
                return np.frombuffer(binary, _TYPES[self.datatype]).reshape(self.shape)
            with np.errstate(over="ignore"):
                values = np.array(self.data, _TYPES[self.datatype])
            if self.datatype == "UINT8" and not np.array_equal(values, self.data or []):
                raise ValueError("it must be whole numbers from 0 to 255")
            return values.reshape(self.shape)
        except (ValueError, TypeError, OverflowError) as error:
            raise InputError(f"the data is no {self.datatype} tensor of the shape {self.shape}: {error}") from None

    def files(self, binary: memoryview) -> list[bytes]:
        """The files of a BYTES tensor. In JSON, each is in base64."""
        count = math.prod(self.shape)
        try:
            if self._is_binary(binary):
                found = list(_elements(binary, count))
            else:
                found = [base64.b64decode(each) for each in np.array(self.data, object).ravel()]
        except (ValueError, TypeError, struct.error) as error:
            raise InputError(f"the BYTES must be files, each after its length or in base64: {error}") from None
        if len(found) != count:
            raise InputError(f"the shape {self.shape} takes {count} files, and there are {len(found)}")
        return found

    def _is_binary(self, binary: memoryview) -> bool:
        size = self.parameters.binary_data_size or 0
        if size != len(binary):
            raise ValueError(f"binary_data_size is {size}, and {len(binary)} bytes follow the header")
        return self.data is None


class _Output(BaseModel):
    name: Literal["score", "p_value", "ood"]
    parameters: _TensorParameters = _TensorParameters()


class _Parameters(BaseModel):
    binary_data_output: bool = False
    alpha: Annotated[float, Field(gt=0, lt=1)] | None = None
    source: Annotated[str, Field(**SOURCE_RULE)] | None = None
    timeout: Annotated[int, Field(ge=0, lt=2**64)] = Field(default=0, description="In microseconds, as Triton has it.")

    @model_validator(mode="before")
    @classmethod
    def _refuse_misspelt(cls, given: Any) -> Any:
        """Other names pass, since the protocol's clients add parameters of their own."""
        for name in given if isinstance(given, dict) else ():
            nearest = nearest_name(name, cls.model_fields, cutoff=0.75)
            if nearest and nearest != name:
                raise ValueError(f"unknown parameter {name[:64]!r}: the nearest known one is {nearest!r}")
        return given


class Inference(BaseModel):
    id: str | None = None
    parameters: _Parameters = _Parameters()
    inputs: list[Input] = Field(min_length=1, max_length=1)
    outputs: list[_Output] | None = None

    @classmethod
    def of(cls, header: bytes) -> "Inference":
        try:
            return cls.model_validate_json(header)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"{' '.join(map(str, first['loc'])) or 'the request'}: {first['msg']}") from None

    def response(self, about: dict[str, Any], results: list[dict[str, Any]]) -> Response:
        wanted: dict[str, bool | None] = {each.name: each.parameters.binary_data for each in self.outputs or ()}
        outputs = []
        binary = []
        for name, as_binary in (wanted or dict.fromkeys(OUTPUTS)).items():
            column = [result[name] for result in results]
            output = {"name": name, "datatype": OUTPUTS[name], "shape": [len(column)]}
            outputs.append(output)
            if self.parameters.binary_data_output if as_binary is None else as_binary:
                binary.append(np.array(column, _TYPES[OUTPUTS[name]]).tobytes())
                output["parameters"] = {"binary_data_size": len(binary[-1])}  # type: ignore[assignment]
            else:
                output["data"] = column
        fields = about | ({} if self.id is None else {"id": self.id}) | {"outputs": outputs}
        if not binary:
            return JSONResponse(fields)
        header = json.dumps(fields).encode()
        return Response(b"".join([header, *binary]), 200, {HEADER_LENGTH: str(len(header))}, "application/octet-stream")


def _elements(binary: memoryview, most: int) -> Iterator[bytes]:
    for _ in range(most):
        end = _LENGTH.size + _LENGTH.unpack_from(binary)[0]
        if len(binary) < end:
            raise ValueError("one is cut short")
        yield bytes(binary[_LENGTH.size : end])
        binary = binary[end:]
    if binary:
        raise ValueError("there are more than the shape says")
