"""Live images that wait for a worker: how long they will take, and whose turn it is."""

import asyncio
from collections import OrderedDict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from oodflow.inputs.limits import MEGABYTE
from oodflow_worker.messages import Entry, PreviewMode, Upload

_TASK_IMAGES = 128
_TASK_BYTES = 64 * MEGABYTE
_TASK_SECONDS = 0.4
"""It is this that limits a task on a CPU. A GPU is quick enough to get the most images, which fill it."""
_LEAST_TASK_IMAGES = 2
_FIRST_TASK_IMAGES = 8
_REMEMBERED_TASKS = 12
_REMEMBERED_KEYS = 256


@dataclass(frozen=True)
class BatchKey:
    """Images may share a task if they share these."""

    detector: str
    alpha: float
    explain: bool
    preview: PreviewMode = "nothing"
    version_key: str = ""
    """`Opened.key`, which tells two versions with one number apart."""


@dataclass(eq=False)
class Request:
    id: str
    batch_key: BatchKey
    source: str | None
    deadline: float
    """By `time.monotonic`."""
    alone: bool = False
    """It was in a task that hung, so it shares none again."""


@dataclass(eq=False)
class Waiting:
    request: Request
    upload: Upload
    entry: asyncio.Future[Entry] = field(default_factory=asyncio.Future)


class Pace:
    """The seconds that an image takes, from the last few tasks with the same detector."""

    def __init__(self) -> None:
        self._tasks: OrderedDict[tuple[str, bool], deque[tuple[int, float]]] = OrderedDict()
        self._seconds: dict[tuple[str, bool], float] = {}

    def of(self, batch_key: BatchKey) -> float:
        """The seconds an image, or 0 until a task has shown it."""
        return self._seconds.get((batch_key.detector, batch_key.explain), 0)

    def learn(self, batch_key: BatchKey, images: int, seconds: float) -> None:
        key = (batch_key.detector, batch_key.explain)
        tasks = self._tasks.setdefault(key, deque(maxlen=_REMEMBERED_TASKS))
        tasks.append((images, seconds))
        self._seconds[key] = sum(each for _, each in tasks) / sum(count for count, _ in tasks)
        self._tasks.move_to_end(key)
        if len(self._tasks) > _REMEMBERED_KEYS:
            del self._seconds[self._tasks.popitem(last=False)[0]]


@dataclass
class _Line:
    served: float
    """The seconds of work that its source has had, on a clock that all lines share."""
    requests: dict[Request, deque[Waiting]] = field(default_factory=dict)


class Backlog:
    """A line for each source. The one that has had the least of the workers' time goes next. Not thread-safe."""

    def __init__(self) -> None:
        self.pace = Pace()
        self._lines: dict[str | None, _Line] = {}

    def __len__(self) -> int:
        return sum(len(images) for line in self._lines.values() for images in line.requests.values())

    def add(self, images: list[Waiting], first: bool = False) -> None:
        """Add images of one request."""
        request = images[0].request
        now = min((line.served for line in self._lines.values()), default=0)
        line = self._lines.setdefault(request.source, _Line(now))
        joined = {request: deque([*images, *line.requests.pop(request, ())])}
        line.requests = joined | line.requests if first else line.requests | joined

    def remove(self, request: Request) -> None:
        line = self._lines.get(request.source)
        if line:
            line.requests.pop(request, None)
            if not line.requests:
                del self._lines[request.source]

    def requests_of(self, source: str | None) -> int:
        return len(self._lines[source].requests) if source in self._lines else 0

    def seconds(self) -> float:
        return sum(map(self._seconds_of, self._lines.values()))

    def seconds_ahead(self, batch_key: BatchKey, source: str | None) -> float:
        """The work ahead of a new image. While its line is served, each other line gets up to as much."""
        own = self._seconds_of(self._lines[source]) if source in self._lines else 0
        others = (self._seconds_of(line) for name, line in self._lines.items() if name != source)
        return own + sum(min(each, own + self.pace.of(batch_key)) for each in others)

    def take(self, most_requests: int) -> list[Waiting]:
        """The images of the next task. It is short, so that a newcomer's turn comes soon."""
        task: list[Waiting] = []
        requests = set[Request]()
        size = 0
        while True:
            request = next(self._next_requests(task[0].request if task else None), None)
            if request is None or (request not in requests and len(requests) >= most_requests):
                return task
            pace = self.pace.of(request.batch_key)
            line = self._lines[request.source]
            most = max(_LEAST_TASK_IMAGES, min(_TASK_IMAGES, _TASK_SECONDS / pace)) if pace else _FIRST_TASK_IMAGES
            upload = line.requests[request][0].upload
            added = 0 if task and upload.shares_file(task[-1].upload) else len(upload.data)
            if len(task) >= most or (added and size >= _TASK_BYTES):
                return task
            task.append(line.requests[request].popleft())
            requests.add(request)
            size += added
            line.served += pace or _TASK_SECONDS / _FIRST_TASK_IMAGES
            if not line.requests[request]:
                self.remove(request)

    def _next_requests(self, beside: Request | None) -> Iterator[Request]:
        """In the order of their turns, those that may share a task with this one."""
        for line in sorted(self._lines.values(), key=lambda line: line.served):
            for each in line.requests:
                if beside in (None, each) or (
                    beside and each.batch_key == beside.batch_key and not (each.alone or beside.alone)
                ):
                    yield each

    def _seconds_of(self, line: _Line) -> float:
        return sum(len(images) * self.pace.of(request.batch_key) for request, images in line.requests.items())
