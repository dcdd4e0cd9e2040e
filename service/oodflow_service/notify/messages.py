"""What other systems are told, in the form that webhooks and MQTT share."""

import json
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime

from oodflow.result_files import Row
from oodflow_service.history.recorder import Answered
from oodflow_worker.messages import Entry

_BULKY = ("heatmap", "reasons")


@dataclass(frozen=True)
class Message:
    type: str
    data: Row
    time: float
    id: str = field(default_factory=lambda: f"msg_{uuid.uuid4().hex}")
    """The same on every try."""

    @property
    def body(self) -> str:
        timestamp = datetime.fromtimestamp(self.time, UTC).isoformat()
        return json.dumps({"id": self.id, "type": self.type, "timestamp": timestamp, "data": self.data})


def brief(result: Row) -> Row:
    """A result without its heat map and its list of reasons."""
    return {name: value for name, value in result.items() if name not in _BULKY}


def result_data(answered: Answered, entry: Entry) -> Row:
    return {
        "detector": answered.opened.name,
        "version": answered.opened.version,
        "alpha": answered.alpha,
        "source": answered.source,
        "request_id": answered.request_id,
        "result": brief(entry.result),
    }
