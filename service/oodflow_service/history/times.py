"""Times as the history stores, shows and is asked for them."""

import re
import time
from datetime import UTC, datetime, tzinfo

from oodflow.errors import InputError

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_AGO = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?)([smhd])")
_OFFSET_WITHOUT_PLUS = re.compile(r"(?<=[T ])([0-9]{2}:[0-9:.]+) ([0-9]{2}:?[0-9]{2})$")


def now() -> float:
    """In whole milliseconds, so that a time that was shown finds its own row again."""
    return round(time.time(), 3)


def iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def parse(text: str | None, zone: tzinfo | None = UTC) -> float | None:
    """An ISO 8601 date or time, or an age such as `90m`. One without an offset is in `zone`; None is this machine's.

    >>> parse("1970-01-02")
    86400.0
    """
    if not text:
        return None
    ago = _AGO.fullmatch(text)
    if ago:
        return max(0, now() - float(ago[1]) * _UNIT_SECONDS[ago[2]])
    try:
        # A plus that was not escaped in a URL arrives as a space.
        moment = datetime.fromisoformat(_OFFSET_WITHOUT_PLUS.sub(r"\1+\2", text))
        return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
    except (ValueError, OverflowError, OSError):
        raise InputError(
            f"{text[:64]!r} is no time: give a date such as 2026-03-10, a time such as 2026-03-10T14:30+01:00, "
            "or an age such as 30m, 12h or 7d"
        ) from None
