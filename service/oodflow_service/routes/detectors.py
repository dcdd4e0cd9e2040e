"""Listing, describing, promoting and deleting detectors."""

from contextlib import suppress

from fastapi import APIRouter

from oodflow.errors import NotFoundError, OodflowError, UnavailableError
from oodflow.scoring.conformal import smallest_alpha
from oodflow.store import Store
from oodflow_service.live.warm_up import warm_workers
from oodflow_service.problems import documented
from oodflow_service.schemas import DamagedDetector, DetectorDetail, DetectorList, DetectorSummary
from oodflow_service.state import ADMIN, DetectorPath, State

router = APIRouter(tags=["detectors"])


@router.get("/v1/detectors")
def list_detectors(state: State) -> DetectorList:
    """The current version of each detector."""
    found = []
    damaged = []
    for name in state.store.names():
        try:
            found.append(_summary(state.store, name))
        except (UnavailableError, NotFoundError) as error:
            damaged += [DamagedDetector(name=name, error=str(error))] if state.store.versions(name) else []
    return DetectorList(detectors=found, damaged=damaged)


@router.get("/v1/detectors/{detector}", responses=documented(404))
def describe_detector(detector: DetectorPath, state: State) -> DetectorDetail:
    """A detector's versions, spaces, and stored histograms and statistics."""
    name, version, record = state.store.open(detector)
    manifest = record.manifest
    view = manifest.view
    return DetectorDetail(
        **dict(_summary(state.store, f"{name}@{version}")),
        preset=manifest.preset,
        image_size=view.size,
        roi=view.roi,
        masked=view.mask is not None,
        window=view.window,
        resolution=view.resolution,
        smallest_flaw=view.smallest_flaw,
        images=manifest.images,
        space_details=manifest.spaces,
        signals=manifest.signals,
        weights=manifest.weights,
        score_histogram=manifest.score_histogram,
        threshold=record.reference.threshold(manifest.alpha()),
        chosen_threshold=manifest.threshold,
        min_size=manifest.min_size,
        kinds=manifest.kinds,
        tolerance=manifest.tolerance,
        strangest=manifest.strangest,
        lessons=manifest.lessons,
    )


@router.post("/v1/detectors/{detector}/promote", dependencies=ADMIN, responses=documented(404, 409))
def promote_detector(detector: DetectorPath, state: State) -> DetectorSummary:
    """Make `name@3` the current version, once the workers have loaded it. Takes the admin key."""
    with suppress(OodflowError):  # promoting names the fault better
        warm_workers(state.queue, "{}@{}".format(*state.store.resolve(detector)))
    state.history.changes.look()
    state.store.promote(detector)
    state.history.changes.look()
    return _summary(state.store, detector)


@router.delete("/v1/detectors/{detector}", status_code=204, dependencies=ADMIN, responses=documented(404, 409))
def delete_detector(detector: DetectorPath, state: State) -> None:
    """Delete the version `name@3`, or every version of `name`. Takes the admin key."""
    state.history.changes.look()
    state.store.delete(detector)
    state.history.changes.look()


def _summary(store: Store, detector: str) -> DetectorSummary:
    name, version, record = store.open(detector)
    manifest = record.manifest
    return DetectorSummary(
        name=name,
        version=version,
        current_version=store.current(name),
        versions=store.versions(name),
        created=manifest.created,
        spaces=manifest.space_names,
        precision=manifest.precision,
        alpha=manifest.alpha(),
        smallest_alpha=smallest_alpha(manifest.images.calibration),
        false_alarm_interval=manifest.false_alarm_interval,
    )
