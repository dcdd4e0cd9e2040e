"""The operations on a server's history. Each becomes a method of both clients."""

from datetime import datetime
from typing import Literal

from oodflow_client.answers import Json, Page, PastResult
from oodflow_client.session import Session, Steps

Time = datetime | str | None


def history(
    session: Session,
    *,
    filename: str | None = None,
    source: str | None = None,
    verdict: Literal["normal", "ood", "error"] | None = None,
    detector: str | None = None,
    since: Time = None,
    until: Time = None,
    limit: int | None = None,
    cursor: str | None = None,
) -> Steps[Page[PastResult]]:
    """Search the results of score requests, the newest first. For more, pass the page's `next` as `cursor`.

    In `filename`, `*` stands for any text. A time is a `datetime`, a text in ISO 8601, or an age such as `12h`.
    """
    query = {"filename": filename, "source": source, "verdict": verdict, "detector": detector}
    found = yield from session.json("GET", "/v1/results", query | _paging(since, until, limit, cursor))
    return Page(map(PastResult.of, found["results"]), found)


def answer(
    session: Session, result: PastResult | int, answer: Literal["fine", "defect"] | None, *, kind: str | None = None
) -> Steps[None]:
    """Store what a reviewer says of a past result, or take it back with None. This changes no detector."""
    route = f"/v1/results/{result.id if isinstance(result, PastResult) else int(result)}/answer"
    if answer is None:
        yield from session.call("DELETE", route)
    else:
        yield from session.call("PUT", route, json={"answer": answer, "kind": kind})


def events(
    session: Session,
    *,
    detector: str | None = None,
    source: str | None = None,
    since: Time = None,
    until: Time = None,
    limit: int | None = None,
    cursor: str | None = None,
) -> Steps[Page[Json]]:
    """List camera events, silences and drift alarms, the newest first."""
    query = {"detector": detector, "source": source} | _paging(since, until, limit, cursor)
    found = yield from session.json("GET", "/v1/events", query)
    return Page(found["events"], found)


def changes(
    session: Session,
    *,
    detector: str | None = None,
    since: Time = None,
    limit: int | None = None,
    cursor: str | None = None,
) -> Steps[Page[Json]]:
    """List the versions that were made, taught, promoted or deleted, the newest first."""
    query = {"detector": detector} | _paging(since, None, limit, cursor)
    found = yield from session.json("GET", "/v1/changes", query)
    return Page(found["changes"], found)


def sources(session: Session, *, hours: int | None = None) -> Steps[list[Json]]:
    """List each source with its state, its counts over the last `hours`, and its latest events."""
    found = yield from session.json("GET", "/v1/sources", {"hours": hours})
    return list(found["sources"])


def retire_source(session: Session, source_id: int) -> Steps[None]:
    """Take a source off that list until it sends again. Its results and events stay."""
    yield from session.call("DELETE", f"/v1/sources/{int(source_id)}")


def _paging(since: Time, until: Time, limit: int | None, cursor: str | None) -> Json:
    return {"since": _as_text(since), "until": _as_text(until), "limit": limit, "cursor": cursor}


def _as_text(time: Time) -> str | None:
    """A `datetime` without a zone is local, as in Python, where a server would take it for UTC."""
    return time.astimezone().isoformat() if isinstance(time, datetime) else time
