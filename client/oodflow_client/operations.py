"""One function for each route. Each becomes a method of both clients."""

import json
import uuid
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import quote

from oodflow_client.answers import DetectorInfo, Drift, Flagged, Job, Json, Result, Results
from oodflow_client.errors import ClientError, JobError, ProblemError, UnreachableError
from oodflow_client.files import Images, files_of
from oodflow_client.session import Session, Steps

_POLL_SECONDS = 0.2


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
) -> Steps[Results]:
    """Score up to 256 images while you wait. An unreadable one among good ones gets a result with `error` set."""
    query = {"alpha": alpha, "explain": explain or None, "source": source, "timeout": timeout}
    files = [("files", file.as_part(file.name)) for file in files_of(images)]
    route = _of_detector(detector, "/score")
    return Results((yield from session.json("POST", route, query | {"every": every, "fps": fps}, files=files)))


def submit(
    session: Session,
    detector: str,
    images: Images,
    *,
    alpha: float | None = None,
    every: int | None = None,
    fps: float | None = None,
    keep_images: bool = False,
    idempotency_key: str | None = None,
) -> Steps[Job]:
    """Start one batch job. The server unpacks archives, videos and arrays, and can keep them for its web page."""
    query = {"alpha": alpha, "every": every, "fps": fps, "keep_images": keep_images or None}
    return start(session, _of_detector(detector, "/jobs"), query, idempotency_key, _form(files=images))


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
    return start(
        session,
        "/v1/detectors",
        query | {"pictures": pictures, "promote": promote} | options,
        idempotency_key,
        _form(files=images, mask=mask),
    )


def teach(
    session: Session,
    detector: str,
    *,
    fine: Images | None = None,
    defect: Images | None = None,
    alpha: float | None = None,
    catch: float | None = None,
    name: str | None = None,
    promote: bool = True,
    idempotency_key: str | None = None,
    **options: Any,
) -> Steps[Job]:
    """Start a job that learns from corrections, with the options of `Detector.teach`. Takes the admin key."""
    query = {"alpha": alpha, "catch": catch, "name": name, "promote": promote} | options
    return start(session, _of_detector(detector, "/teach"), query, idempotency_key, _form(fine=fine, defect=defect))


def job(session: Session, job: Job | str) -> Steps[Job]:
    """A job as it is now."""
    return Job.of((yield from session.json("GET", _of_job(job))))


def wait(session: Session, job: Job | str, *, progress: Callable[[Job], None] | None = None) -> Steps[Job]:
    """A job once it has succeeded. If it fails or is cancelled, this raises `JobError`."""
    while not (found := Job.of((yield from session.json("GET", _of_job(job))))).finished:
        if progress:
            progress(found)
        yield _POLL_SECONDS
    if found.status != "succeeded":
        raise JobError(found)
    return found


def cancel(session: Session, job: Job | str) -> Steps[Job]:
    """A job that has ended stays as it is."""
    return Job.of((yield from session.json("DELETE", _of_job(job))))


def jobs(session: Session, *, limit: int | None = None, before: str | None = None) -> Steps[list[Job]]:
    """The newest first, without their summaries. `before` is a job's id."""
    found = yield from session.json("GET", "/v1/jobs", {"limit": limit, "before": before})
    return list(map(Job.of, found["jobs"]))


def results(session: Session, job: Job | str) -> Steps[list[Result]]:
    """Of a batch that has ended, in input order."""
    response = yield from session.call("GET", _of_job(job, "/results"))
    return [Result.of(json.loads(line)) for line in response.content.splitlines()]


def results_csv(session: Session, job: Job | str) -> Steps[bytes]:
    """The same, as a CSV file."""
    return (yield from session.call("GET", _of_job(job, "/results"), {"format": "csv"})).content


def detectors(session: Session) -> Steps[list[DetectorInfo]]:
    """The current version of each."""
    return list(map(DetectorInfo.of, (yield from session.json("GET", "/v1/detectors"))["detectors"]))


def detector(session: Session, detector: str) -> Steps[DetectorInfo]:
    """`name` stands for the current version, and `name@3` for that one."""
    return DetectorInfo.of((yield from session.json("GET", _of_detector(detector))))


def promote(session: Session, detector: str) -> Steps[DetectorInfo]:
    """Make `name@3` the current version. Takes the admin key."""
    return DetectorInfo.of((yield from session.json("POST", _of_detector(detector, "/promote"))))


def delete(session: Session, detector: str) -> Steps[None]:
    """Delete the version `name@3`, or every version of `name`. Takes the admin key."""
    yield from session.call("DELETE", _of_detector(detector))


def drift(session: Session, detector: str, *, source: str | None = None) -> Steps[Drift]:
    """Whether recent score requests differ from the normal images."""
    return Drift.of((yield from session.json("GET", _of_detector(detector, "/drift"), {"source": source})))


def flagged(session: Session, detector: str) -> Steps[list[Flagged]]:
    """Recently flagged live images, the newest first, if the server keeps a gallery."""
    return list(map(Flagged.of, (yield from session.json("GET", _of_detector(detector, "/flagged")))["images"]))


def metrics(session: Session) -> Steps[str]:
    """In Prometheus's text format."""
    return (yield from session.call("GET", "/metrics")).text


def alive(session: Session) -> Steps[bool]:
    """Whether the server answers at all."""
    return _succeeds(session, "/healthz")


def ready(session: Session) -> Steps[bool]:
    """Whether it has a worker that can score."""
    return _succeeds(session, "/readyz")


def start(session: Session, route: str, query: Json, key: str | None, form: list[tuple[str, Any]]) -> Steps[Job]:
    """With a key, a request that is sent twice makes one job."""
    headers = {"Idempotency-Key": key or uuid.uuid4().hex}
    return Job.of((yield from session.json("POST", route, query, headers=headers, files=form)))


def _succeeds(session: Session, route: str) -> Steps[bool]:
    try:
        yield from session.call("GET", route, patience=0)
    except (ProblemError, UnreachableError):
        return False
    return True


def _form(**fields: Images | None) -> list[tuple[str, Any]]:
    given = {field: images for field, images in fields.items() if images is not None}
    return [(field, file.as_part(file.name_in_a_job)) for field, images in given.items() for file in files_of(images)]


def _joined(numbers: Sequence[float] | str | None) -> str | None:
    return numbers if numbers is None or isinstance(numbers, str) else ",".join(map(str, numbers))


def _of_detector(detector: str, rest: str = "") -> str:
    return f"/v1/detectors/{_segment(detector)}{rest}"


def _of_job(job: Job | str, rest: str = "") -> str:
    return f"/v1/jobs/{_segment(job.id if isinstance(job, Job) else job)}{rest}"


def _segment(name: str) -> str:
    if not name.strip(".") or "/" in name:
        raise ClientError(f"{name!r} names no detector or job")
    return quote(name, safe="@")
