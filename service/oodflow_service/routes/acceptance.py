"""The page's acceptance table, from a reviewer's answers. The route is no part of the public interface."""

import asyncio
from collections import defaultdict
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, FiniteFloat, TypeAdapter, ValidationError

from oodflow.errors import InputError
from oodflow.evaluation.acceptance import Acceptance, Decisions, Targets, assess, table_alphas
from oodflow.inputs.limits import MEGABYTE
from oodflow.results import Verdict
from oodflow.scoring.conformal import smallest_alpha
from oodflow_service.bodies import uploads
from oodflow_service.state import AlphaQuery, State

router = APIRouter(include_in_schema=False)

_Share = Annotated[float | None, Query(allow_inf_nan=False)]


class Answer(BaseModel):
    """What the detector said of an image, and what the reviewer did."""

    score: FiniteFloat
    p_value: FiniteFloat
    verdict: Verdict
    kind: str | None = None
    defect: str | None
    """The reviewer's kind of defect, or None for a fine image."""


_ANSWERS = TypeAdapter(list[Answer])


@router.post("/page/detectors/{detector}/acceptance")
async def acceptance_table(
    detector: str,
    request: Request,
    state: State,
    alpha: AlphaQuery = None,
    max_false_alarms: _Share = None,
    min_catch: _Share = None,
) -> Acceptance:
    manifest = (await asyncio.to_thread(state.store.open, detector)).record.manifest
    results: dict[str | None, list[dict[str, Any]]] = defaultdict(list)
    for answer in await _read_answers(request):
        results[answer.defect].append(answer.model_dump() | {"ood": answer.verdict == "ood"})
    normal = Decisions.of(results.pop(None, []))
    defects = {str(kind): Decisions.of(each) for kind, each in results.items()}
    alphas = table_alphas(manifest.alpha(alpha), smallest_alpha(manifest.images.calibration))
    return await asyncio.to_thread(assess, normal, defects, Targets(max_false_alarms, min_catch), alphas)


async def _read_answers(request: Request) -> list[Answer]:
    pieces = uploads.bounded(request, MEGABYTE, "over the limit of 1 MB of answers", lambda _: None)
    body = b"".join([piece async for piece in pieces])
    try:
        return _ANSWERS.validate_json(body)
    except ValidationError as error:
        raise InputError(f"the body must be a list of answers: {error.errors()[0]['msg']}") from None
