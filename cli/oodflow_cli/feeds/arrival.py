"""What a live source gives."""

from typing import NamedTuple

from oodflow.inputs.items import Item


class Arrival(NamedTuple):
    item: Item
    """Its time is in seconds since the watch began."""
    skipped: int = 0
    """The frames that were dropped since the last arrival."""
