"""One function for each route. Each becomes a method of both clients."""

import json
import uuid
from collections.abc import Callable, Iterable, Sequence
from typing import Any
from urllib.parse import quote

from oodflow_client import filetypes
from oodflow_client.answers import DetectorInfo, Drift, Flagged, Job, Json, Result, Results
from oodflow_client.errors import ClientError, JobError, ProblemError, UnreachableError
from oodflow_client.files import File, Images, files_of
from oodflow_client.session import Session, Steps

VECTORS = "vectors"
"""The space of a detector that takes embeddings in place of images."""
_POLL_SECONDS = 0.2

_Form = list[tuple[str, Any]]


def score(
    session: Session,
    detector: str,
    images: Images,
    *,
    alpha: float | None = None,
    explain: bool = False,
    source: str | None = None,
    timeout: float | None = None,
    every: int | None = None,
    fps: float | None = None,
    start: float | None = None,
    end: float | None = None,
) -> Steps[Results]:
    """Score up to 256 images while you wait. An unreadable one among good ones gets a result with `error` set."""
    query = {"alpha": alpha, "explain": explain or None, "source": source, "timeout": timeout}
    query |= {"every": every, "fps": fps}
    files = yield from _uploads(session, detector, images)
    form = [("files", (file.name, file.content)) for file in files]
    answer = yield from session.json("POST", _detector_route(detector, "/score"), query, files=form)
    return Results(answer)


def submit(
    session: Session,
    detector: str,
    images: Images,
    *,
    alpha: float | None = None,
    every: int | None = None,
    fps: float | None = None,
    start: float | None = None,
    end: float | None = None,
    keep_images: bool = False,
    idempotency_key: str | None = None,
) -> Steps[Job]:
    """Start one batch job. The server unpacks archives, videos and arrays, and can keep them for its web page."""
    query = {"alpha": alpha, "every": every, "fps": fps, "start": start, "end": end, "keep_images": keep_images or None}
    files = yield from _uploads(session, detector, images)
    return (
        yield from start_job(session, _detector_route(detector, "/jobs"), query, idempotency_key, _form("files", files))
    )


def fit(
    session: Session,
    images: Images,
    *,
    name: str,
    preset: str | None = None,
    resolution: int | None = None,
    roi: Sequence[int] | str | None = None,
    mask: Images | None = None,
    window: Sequence[float] | str | None = None,
    every: int | None = None,
    fps: float | None = None,
    start: float | None = None,
    end: float | None = None,
    spaces: Sequence[str] | None = None,
    recipe: str | None = None,
    density: str | None = None,
    precision: str | None = None,
    epochs: int | None = None,
    width: int | None = None,
    alpha: float | None = None,
    pictures: bool | None = None,
    seed: int | None = None,
    promote: bool = True,
    idempotency_key: str | None = None,
    **options: Any,
) -> Steps[Job]:
    """Start a fit, with the options of `Detector.fit`. Takes the admin key."""
    query: Json = {"name": name, "preset": preset, "resolution": resolution, "roi": _joined(roi), "alpha": alpha}
    query |= {"window": _joined(window), "every": every, "fps": fps, "space": spaces or None, "recipe": recipe}
    query |= {"density": density, "precision": precision, "epochs": epochs, "width": width, "seed": seed}
    query |= {"start": start, "end": end}
    query |= {"pictures": pictures, "promote": promote} | options
    form = _form("files", session.upload_filter.apply(files_of(images), VECTORS in (spaces or ())))
    if mask is not None:
        form += _form("mask", session.upload_filter.apply(files_of(mask)))
    return (yield from start_job(session, "/v1/detectors", query, idempotency_key, form))


def teach(
    session: Session,
    detector: str,
    *,
    fine: Images | None = None,
    defect: Images | None = None,
    masks: Images | None = None,
    alpha: float | None = None,
    catch: float | None = None,
    name: str | None = None,
    promote: bool = True,
    idempotency_key: str | None = None,
    **options: Any,
) -> Steps[Job]:
    """Start a job that learns from corrections, with the options of `Detector.teach`. Takes the admin key.

    The subfolders of a `defect` folder name kinds of defect.
    """
    query = {"alpha": alpha, "catch": catch, "name": name, "promote": promote} | options
    form: _Form = []
    for field, images in (("fine", fine), ("defect", defect), ("masks", masks)):
        if images is not None:
            files = yield from _uploads(session, detector, images)
            form += _form(field, files)
    return (yield from start_job(session, _detector_route(detector, "/teach"), query, idempotency_key, form))


def job(session: Session, job: Job | str) -> Steps[Job]:
    """Get a job as it is now."""
    return _job(session, "GET", _job_route(job))


def wait(session: Session, job: Job | str, *, progress: Callable[[Job], None] | None = None) -> Steps[Job]:
    """Wait until a job has succeeded. If it fails or is cancelled, this raises `JobError`."""
    while True:
        current = yield from _job(session, "GET", _job_route(job))
        if current.finished:
            break
        if progress:
            progress(current)
        yield _POLL_SECONDS
    if current.status != "succeeded":
        raise JobError(current)
    return current


def cancel(session: Session, job: Job | str, *, erase: bool = False) -> Steps[Job]:
    """Cancel a job. One that has ended stays as it is, unless `erase` removes it with its results and images."""
    return _job(session, "DELETE", _job_route(job), query={"erase": erase or None})


def jobs(
    session: Session, *, limit: int | None = None, before: str | None = None, idempotency_key: str | None = None
) -> Steps[list[Job]]:
    """List jobs, the newest first, without their summaries. `before` is a job's id."""
    query = {"limit": limit, "before": before, "idempotency_key": idempotency_key}
    answer = yield from session.json("GET", "/v1/jobs", query)
    return [Job.of(each) for each in answer["jobs"]]


def results(session: Session, job: Job | str, *, alpha: float | None = None) -> Steps[list[Result]]:
    """Get the results of a batch that has ended, in input order. `alpha` judges them at another rate."""
    response = yield from session.call("GET", _job_route(job, "/results"), {"alpha": alpha})
    return [Result.of(json.loads(line)) for line in response.content.splitlines()]


def results_csv(session: Session, job: Job | str, *, alpha: float | None = None) -> Steps[bytes]:
    """Get the results of a batch that has ended, as a CSV file."""
    response = yield from session.call("GET", _job_route(job, "/results"), {"format": "csv", "alpha": alpha})
    return response.content


def detectors(session: Session) -> Steps[list[DetectorInfo]]:
    """Describe the current version of each detector."""
    answer = yield from session.json("GET", "/v1/detectors")
    return [DetectorInfo.of(each) for each in answer["detectors"]]


def detector(session: Session, detector: str) -> Steps[DetectorInfo]:
    """Describe a detector. `name` stands for the current version, and `name@3` for that one."""
    return _describe(session, detector)


def promote(session: Session, detector: str) -> Steps[DetectorInfo]:
    """Make `name@3` the current version. Takes the admin key."""
    answer = yield from session.json("POST", _detector_route(detector, "/promote"))
    return DetectorInfo.of(answer)


def delete(session: Session, detector: str) -> Steps[None]:
    """Delete the version `name@3`, or every version of `name`. Takes the admin key."""
    yield from session.call("DELETE", _detector_route(detector))


def drift(session: Session, detector: str, *, source: str | None = None) -> Steps[Drift]:
    """Tell whether recent score requests differ from the normal images."""
    answer = yield from session.json("GET", _detector_route(detector, "/drift"), {"source": source})
    return Drift.of(answer)


def flagged(session: Session, detector: str) -> Steps[list[Flagged]]:
    """List recently flagged live images, the newest first, if the server keeps a gallery."""
    answer = yield from session.json("GET", _detector_route(detector, "/flagged"))
    return [Flagged.of(each) for each in answer["images"]]


def metrics(session: Session) -> Steps[str]:
    """Get the server's metrics, in Prometheus's text format."""
    response = yield from session.call("GET", "/metrics")
    return response.text


def alive(session: Session) -> Steps[bool]:
    """Tell whether the server answers at all."""
    return _succeeds(session, "/healthz")


def ready(session: Session) -> Steps[bool]:
    """Tell whether the server has a worker that can score."""
    return _succeeds(session, "/readyz")


def start_job(
    session: Session, route: str, query: Json, key: str | None, form: _Form, outwait_backlog: bool = False
) -> Steps[Job]:
    """Submit a job. It always has an idempotency key, so that a request that is sent twice makes one job."""
    headers = {"Idempotency-Key": key or uuid.uuid4().hex}
    return _job(session, "POST", route, query=query, headers=headers, files=form, outwait_backlog=outwait_backlog)


def _job(session: Session, method: str, route: str, **options: Any) -> Steps[Job]:
    answer = yield from session.json(method, route, **options)
    return Job.of(answer)


def _describe(session: Session, detector: str) -> Steps[DetectorInfo]:
    answer = yield from session.json("GET", _detector_route(detector))
    return DetectorInfo.of(answer)


def _succeeds(session: Session, route: str) -> Steps[bool]:
    try:
        yield from session.call_once("GET", route)
    except (ProblemError, UnreachableError):
        return False
    return True


def _uploads(session: Session, detector: str, images: Images) -> Steps[list[File]]:
    """The files that may be sent. Whether a folder's arrays are among them depends on the detector."""
    files = list(files_of(images))
    vectors = False
    if any(file.in_folder and filetypes.is_named_as_array(file.name) for file in files):
        described = yield from _describe(session, detector)
        vectors = VECTORS in described.spaces
    return list(session.upload_filter.apply(files, vectors))


def _form(field: str, files: Iterable[File]) -> _Form:
    return [(field, (file.name_in_a_job, file.content)) for file in files]


def _joined(numbers: Sequence[float] | str | None) -> str | None:
    return numbers if numbers is None or isinstance(numbers, str) else ",".join(map(str, numbers))


def _detector_route(detector: str, rest: str = "") -> str:
    return f"/v1/detectors/{_segment(detector)}{rest}"


def _job_route(job: Job | str, rest: str = "") -> str:
    return f"/v1/jobs/{_segment(job.id if isinstance(job, Job) else job)}{rest}"


def _segment(name: str) -> str:
    if not name.strip(".") or "/" in name:
        raise ClientError(f"{name!r} names no detector or job")
    return quote(name, safe="@")
