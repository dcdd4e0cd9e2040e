"""The Open Inference Protocol of KServe, Triton and MLServer, over REST. A model is a detector."""

import asyncio
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from fastapi import APIRouter, Request, Response

from oodflow.errors import InputError, LimitError
from oodflow.inputs.formats import vectors
from oodflow.inputs.items import Item
from oodflow.inputs.view import View
from oodflow_service.bodies import compression, tensors, uploads
from oodflow_service.live import scoring
from oodflow_service.routes import monitoring
from oodflow_service.settings import ServiceSettings
from oodflow_service.state import AppState, State
from oodflow_worker.messages import Upload

# The protocol has its own specification, so the API's description leaves it out.
router = APIRouter(include_in_schema=False)


def _of_a_model(method: str, rest: str = "") -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def add(endpoint: Callable[..., Any]) -> Callable[..., Any]:
        for model in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
            router.add_api_route(model + rest, endpoint, methods=[method])
        return endpoint

    return add


@router.get("/v2")
async def server(request: Request) -> dict[str, Any]:
    return {"name": "oodflow", "version": request.app.version, "extensions": ["binary_tensor_data"]}


@router.get("/v2/health/live")
async def live() -> dict[str, Any]:
    return {"live": True}


@router.get("/v2/health/ready")
async def ready(state: State) -> dict[str, Any]:
    await monitoring.ready(state)
    return {"ready": True}


@_of_a_model("GET", "/ready")
async def model_ready(request: Request, state: State) -> dict[str, Any]:
    return {"name": (await state.open_detector(_detector(request))).name} | await ready(state)


@_of_a_model("GET")
def model(request: Request, state: State) -> dict[str, Any]:
    name, _, record = state.store.open(_detector(request))
    given = {"name": "image", "datatype": "BYTES", "shape": [-1]}
    view = record.manifest.view
    if view.vectors:
        given = {"name": "vectors", "datatype": "FP32", "shape": [-1, view.usual_size[0]]}
    return {
        "name": name,
        "versions": list(map(str, state.store.versions(name))),
        "platform": "oodflow",
        "inputs": [given],
        "outputs": [{"name": output, "datatype": kind, "shape": [-1]} for output, kind in tensors.OUTPUTS.items()],
    }


@_of_a_model("POST", "/infer")
async def infer(request: Request, state: State) -> Response:
    """A tensor has no place for an error, so one unreadable image fails the request."""
    asked: list[tensors.Inference] = []

    async def read(view: View, hold: scoring.Hold) -> tuple[list[Upload], scoring.RequestOptions]:
        header, binary = await _body(request, state.settings, hold)
        asked.append(await asyncio.to_thread(tensors.Inference.of, header))
        given = asked[0].parameters
        options = scoring.RequestOptions(given.alpha, source=given.source, timeout=given.timeout / 1e6 or None)
        return await _images(asked[0].inputs[0], binary, view, state), options

    (name, version, _), alpha, _, _, entries = await scoring.answer(request, state, _detector(request), read)
    failed = next((entry for entry in entries if "error" in entry.result), None)
    if failed:
        raise scoring.error_of(failed)
    about = {"model_name": name, "model_version": str(version), "parameters": {"alpha": alpha}}
    return asked[0].response(about, [entry.result for entry in entries])


def _detector(request: Request) -> str:
    return "@".join(request.path_params.values())


async def _body(request: Request, settings: ServiceSettings, hold: scoring.Hold) -> tuple[bytes, memoryview]:
    """The JSON header and the binary data, expanded if they came compressed."""
    length = request.headers.get(tensors.HEADER_LENGTH)
    if length is not None and not (length.isdecimal() and len(length) < 20):
        raise InputError(f"{tensors.HEADER_LENGTH} must be a whole number")
    # Numbers in JSON take many times their size in memory.
    most_json = settings.image_limits.max_bytes, f"over {settings.max_image_mb:g} MB of JSON: send binary data"
    if int(length or 0) > most_json[0]:
        raise LimitError(most_json[1])
    most = scoring.most_bytes(settings) if length else min(most_json, scoring.most_bytes(settings))
    encoding = request.headers.get("content-encoding", "identity").strip().lower()
    if encoding == "identity":
        pieces = uploads.bounded(request, *most, hold)
    else:
        pieces = compression.expanded(uploads.bounded(request, *most, lambda _: None), encoding, *most, hold)
    body = b"".join([piece async for piece in pieces])
    end = int(length or len(body))
    return body[:end], memoryview(body)[end:]


async def _images(given: tensors.Input, binary: memoryview, view: View, state: AppState) -> list[Upload]:
    settings = state.settings
    if not math.prod(given.shape):
        raise InputError("the input is empty")
    if view.vectors != given.datatype.startswith("FP"):
        wanted = "FP32 vectors, N x D" if view.vectors else "images: BYTES, or UINT8 of the shape N x H x W x C"
        raise InputError(f"this detector takes {wanted}")
    if given.datatype != "BYTES":
        return await asyncio.to_thread(_rows, given, binary, settings)
    scoring.check_count(math.prod(given.shape), settings)
    found: list[Upload] = []
    for row, file in enumerate(await asyncio.to_thread(given.files, binary)):
        found += await scoring.images_in(f"{given.name}#{row}", file, view, state)
        if len(found) != row + 1:
            raise InputError(f"{given.name}#{row} holds several images, and each element must be one")
    return found


def _rows(given: tensors.Input, binary: memoryview, settings: ServiceSettings) -> list[Upload]:
    if given.datatype == "UINT8" and (len(given.shape) != 4 or given.shape[3] not in (1, 3, 4)):
        raise InputError(f"UINT8 images have the shape N x H x W x C, with 1, 3 or 4 channels, not {given.shape}")
    scoring.check_count(given.shape[0] if given.shape[1:] else 1, settings)
    if given.datatype == "UINT8":
        settings.image_limits.check_pixels(given.shape[2], given.shape[1])
        rows: list[Any] = list(given.array(binary))
    else:
        values = given.array(binary)
        vectors.check_matrix(values.shape, values.dtype)
        rows = list(map(vectors.as_file, np.atleast_2d(values)))
    return [Upload.of(Item.holding(f"{given.name}#{number}", row)) for number, row in enumerate(rows)]
