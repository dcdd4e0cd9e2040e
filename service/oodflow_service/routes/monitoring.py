"""Health, metrics, drift and the gallery."""

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from oodflow.errors import UnavailableError
from oodflow_service.problems import documented
from oodflow_service.schemas import DriftReport, Gallery, Health
from oodflow_service.state import DetectorPath, SourceQuery, State

health = APIRouter(tags=["monitoring"])
router = APIRouter(tags=["monitoring"])


@health.get("/healthz")
async def alive() -> Health:
    return Health()


@health.get("/readyz", responses=documented(503))
async def ready(state: State) -> Health:
    """Whether a worker is able to score."""
    if not await state.live_workers():
        raise UnavailableError("no worker is ready to score")
    return Health()


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(request: Request) -> Response:
    return Response(await request.app.state.gauges.text(), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.get("/v1/detectors/{detector}/drift", responses=documented(404))
def drift(detector: DetectorPath, state: State, source: SourceQuery = None) -> DriftReport:
    """Recent score requests against the calibration images. Batch jobs are not counted."""
    name, version = state.store.resolve(detector)
    state.history.recorder.flush()
    return state.history.drift.report(name, version, source)


@router.get("/v1/detectors/{detector}/flagged", responses=documented(404))
def flagged(detector: DetectorPath, state: State) -> Gallery:
    """Small pictures of recently flagged live images. None is kept unless `OODFLOW_GALLERY_SIZE` is set."""
    name, version = state.store.resolve(detector)
    gallery = state.history.gallery
    if not gallery.size:
        return Gallery(enabled=False, images=[])
    state.history.recorder.flush()
    gallery.flush()
    return Gallery(enabled=True, images=gallery.newest(name, version if "@" in detector else None))
