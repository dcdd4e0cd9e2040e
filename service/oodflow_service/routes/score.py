"""Scoring while the client waits."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import JSONResponse

from oodflow.inputs.formats.multiframe import FrameSampling
from oodflow.inputs.view import View
from oodflow_service.bodies import uploads
from oodflow_service.live import scoring
from oodflow_service.problems import documented
from oodflow_service.routes.direct_route import DirectRoute
from oodflow_service.schemas import ScoreResponse
from oodflow_service.state import (
    AlphaQuery,
    DetectorPath,
    EndQuery,
    EveryQuery,
    FilenameQuery,
    FpsQuery,
    SourceQuery,
    StartQuery,
)
from oodflow_worker.messages import Upload

router = APIRouter(tags=["scoring"], route_class=DirectRoute)


@router.post(
    "/v1/detectors/{detector}/score",
    response_model=ScoreResponse,
    responses=documented(404, 413, 429),
    openapi_extra=uploads.request_body(),
)
async def score(
    detector: DetectorPath,
    request: Request,
    every: EveryQuery = None,
    fps: FpsQuery = None,
    start: StartQuery = None,
    end: EndQuery = None,
    alpha: AlphaQuery = None,
    explain: Annotated[bool, Query(description="Add reasons and a heat map to each result.")] = False,
    source: SourceQuery = None,
    timeout: Annotated[
        float | None, Query(gt=0, allow_inf_nan=False, description="The seconds that you will wait for the answer.")
    ] = None,
    filename: FilenameQuery = None,
) -> JSONResponse:
    """Score one image as the body, or several as `files`. A bad file among good ones gets an `error` entry."""
    state = request.app.state.service
    sampling = FrameSampling(every, fps, start=start, end=end)
    options = scoring.RequestOptions(alpha, explain, source, timeout)

    async def read(view: View, hold: scoring.Hold) -> tuple[list[Upload], scoring.RequestOptions]:
        return await scoring.sent_images(request, view, hold, sampling, filename), options

    found = await scoring.answer(request, state, detector, read, options)
    about = {"detector": found.opened.name, "version": found.opened.version, "alpha": found.alpha}
    return JSONResponse(about | {"results": [entry.result for entry in found.entries]})
