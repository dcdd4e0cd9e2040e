"""Searching the history: results, events and versions, and the state of each source."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Annotated, Literal

from fastapi import APIRouter, Path, Query, Response
from fastapi.responses import JSONResponse, StreamingResponse

from oodflow.result_files import jsonl_lines
from oodflow.results import Verdict
from oodflow_service.history import answers, changes, results, times
from oodflow_service.history.schemas import Answer, ChangePage, EventPage, Overview, ResultPage
from oodflow_service.monitoring import cameras, event_log
from oodflow_service.monitoring.overview import overview
from oodflow_service.problems import documented
from oodflow_service.state import State

router = APIRouter(tags=["history"])

_USUAL_LIMIT = 100
_LINES_A_PIECE = 500
_TIME = "A time in ISO 8601, in UTC unless it has an offset; or an age, such as `30m`, `12h` or `7d`."
_MEDIA_TYPES = {"csv": "text/csv; charset=utf-8", "jsonl": "application/x-ndjson"}

IdPath = Annotated[int, Path(ge=0, le=2**53)]
_Detector = Annotated[str | None, Query(description="`name`, or `name@3`. It may have been deleted since.")]
_Source = Annotated[str | None, Query(description="A camera's name, or `(unnamed)`.")]
_Since = Annotated[str | None, Query(description=f"From this time on. {_TIME}")]
_Until = Annotated[str | None, Query(description="Before this time.")]
_Limit = Annotated[int, Query(ge=1, le=1000, description="The most rows in the answer.")]
_Cursor = Annotated[str | None, Query(description="The `next` of the previous page.")]


@router.get(
    "/v1/results",
    response_model=ResultPage,
    responses={200: {"content": {"text/csv": {}, "application/x-ndjson": {}}}},
)
def search_results(
    state: State,
    filename: Annotated[str | None, Query(description="The whole name. `*` stands for any text.")] = None,
    source: _Source = None,
    verdict: Verdict | None = None,
    detector: _Detector = None,
    since: _Since = None,
    until: _Until = None,
    limit: Annotated[
        int | None, Query(ge=1, le=1000, description="The default is 100 in JSON, and all rows in the other formats.")
    ] = None,
    cursor: _Cursor = None,
    format: Literal["json", "csv", "jsonl"] = "json",
) -> Response:
    """The results of score requests, the newest first. Batches and the web page's tries are not among them."""
    search = results.Search(filename, source, verdict, detector, times.parse(since), times.parse(until))
    database = state.history.current()
    if format == "json":
        rows, following = results.page(database, search, limit or _USUAL_LIMIT, cursor)
        with database.reading() as connection:
            gaps = results.gaps_between(connection, search.since, search.until)
            return JSONResponse(
                {"results": rows, "next": following, "gaps": gaps, "oldest": results.oldest(connection)}
            )
    found = islice(results.every(database, search, cursor), limit)
    first = list(islice(found, 1))  # an error must come before the status is sent
    write = results.csv_lines if format == "csv" else jsonl_lines
    headers = {"Content-Disposition": f'attachment; filename="history.{format}"'}
    return StreamingResponse(_in_pieces(write(chain(first, found))), headers=headers, media_type=_MEDIA_TYPES[format])


@router.put("/v1/results/{id}/answer", status_code=204, responses=documented(400, 404))
def answer_result(id: IdPath, answer: Answer, state: State) -> None:
    """Store what a reviewer says of a result. It changes no detector."""
    kind = answer.kind if answer.answer == "defect" else None
    answers.give(state.history.database, id, answer.answer, kind and results.storable(kind))


@router.delete("/v1/results/{id}/answer", status_code=204)
def take_answer_back(id: IdPath, state: State) -> None:
    answers.take_back(state.history.database, id)


@router.get("/v1/events", response_model=EventPage)
def search_events(
    state: State,
    detector: _Detector = None,
    source: _Source = None,
    since: _Since = None,
    until: _Until = None,
    limit: _Limit = _USUAL_LIMIT,
    cursor: _Cursor = None,
) -> JSONResponse:
    """Camera events, silences and drift alarms."""
    span = (times.parse(since), times.parse(until))
    with state.history.current().reading() as connection:
        rows, following = event_log.page(connection, detector, source, *span, limit, cursor)
    return JSONResponse({"events": rows, "next": following})


@router.get("/v1/changes", response_model=ChangePage)
def list_changes(
    state: State, detector: _Detector = None, since: _Since = None, limit: _Limit = _USUAL_LIMIT, cursor: _Cursor = None
) -> JSONResponse:
    """Each version that was made, taught, promoted or deleted, and each start of a front end."""
    state.history.log_changes()
    with state.history.database.reading() as connection:
        rows, following = changes.page(connection, detector, times.parse(since), limit, cursor)
    return JSONResponse({"changes": rows, "next": following})


@router.get("/v1/sources", response_model=Overview)
def list_sources(
    state: State, hours: Annotated[int, Query(ge=1, le=744, description="The time that the counts span.")] = 24
) -> JSONResponse:
    """Every source's state, counts and latest events, as Monitor shows them."""
    history = state.history
    with history.current().reading() as connection:
        found = overview(connection, hours)
    return JSONResponse(found | {"gallery": history.gallery.size > 0, "delay_seconds": history.recorder.delay_seconds})


@router.delete("/v1/sources/{id}", status_code=204, responses=documented(404))
def retire_source(id: IdPath, state: State) -> None:
    """Take a source off Monitor until it sends again. Its results and events stay, and its pictures go."""
    with state.history.current().writing() as connection:
        state.history.notifier.outbox.put(connection, cameras.retire(connection, id))
    state.history.gallery.remove_orphans()


def _in_pieces(lines: Iterator[str]) -> Iterator[bytes]:
    """Each piece costs a trip to a thread."""
    while piece := "".join(islice(lines, _LINES_A_PIECE)):
        yield piece.encode(errors="backslashreplace")
