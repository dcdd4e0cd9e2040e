"""Pages of rows, the newest first. A cursor names a page's last row, so rows that arrive meanwhile shift nothing."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import Column, Connection, Row, Select, or_

from oodflow.errors import InputError


def newest_first(
    connection: Connection, query: Select, time: Column, id: Column, limit: int, cursor: str | None
) -> tuple[Sequence[Row], str | None]:
    """A page of the query's rows, and the cursor of the next page if there is one."""
    if cursor:
        last_time, last_id = _parse(cursor, id.type.python_type)
        query = query.where(time <= last_time, or_(time < last_time, id < last_id))
    rows = connection.execute(query.order_by(time.desc(), id.desc()).limit(limit + 1)).all()
    if len(rows) <= limit:
        return rows, None
    last = rows[limit - 1]
    return rows[:limit], f"{getattr(last, time.name)!r}_{getattr(last, id.name)}"


def _parse(cursor: str, id_type: Callable[[str], Any]) -> tuple[float, Any]:
    time, _, id = cursor.partition("_")
    try:
        if math.isfinite(float(time)) and id.isascii() and id.isalnum() and (id_type is str or len(id) < 19):
            return float(time), id_type(id)
    except ValueError:
        pass
    raise InputError("the cursor must be the `next` of an earlier answer")
