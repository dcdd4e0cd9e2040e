"""Scoring on a server: any number of images as a series of jobs, or a camera's frames one by one."""

import threading
from collections import deque
from collections.abc import Iterator

from oodflow.errors import InputError
from oodflow.inputs.data import Data
from oodflow.inputs.decode import decode
from oodflow.inputs.formats import filetypes
from oodflow.inputs.items import Item
from oodflow.inputs.view import View
from oodflow.result_files import Row
from oodflow.results import with_verdict
from oodflow.scoring.conformal import check_alpha
from oodflow.space_names import VECTORS
from oodflow_cli.terminal import note
from oodflow_client import Client, ClientError, ProblemError, UnreachableError, retries

_MOST_FAILURES = 3
"""How often a server that is otherwise well may fail on one file, before the file is blamed."""
_LONGEST_NAME = 200


class _ServerScorer:
    """What the commands need to know of a detector on a server."""

    def __init__(self, client: Client, detector: str, alpha: float | None) -> None:
        self._client = client
        found = client.detector(detector).to_dict()
        self._pinned = f"{found['name']}@{found['version']}"
        self.origin: Row = {"detector": found["name"], "version": found["version"]}
        self.alpha: float = found["alpha"] if alpha is None else check_alpha(alpha, found["images"]["calibration"])
        self.threshold: float | None = found.get("chosen_threshold")
        self.spaces: list[str] = found["spaces"]
        self.view = View(window=found.get("window"), vectors=VECTORS in self.spaces)

    def _file(self, item: Item, data: Data) -> bytes:
        """An item as a file to send. What is no picture is refused here, since a server would unpack an archive."""
        file = item.file_bytes()
        if not filetypes.is_picture(file[: filetypes.HEAD_BYTES]) or self.view.vectors:
            decode(file, data.limits, self.view)
        return file


class LiveScorer(_ServerScorer):
    """Scores frames one by one on a server, and follows its promotions.

    While the server cannot answer, a `patient` scorer waits, and any other drops the frame. The client's retry policy
    is applied here, so that `stopping` can end a pause: give it a client with no patience of its own.
    """

    def __init__(
        self,
        client: Client,
        detector: str,
        alpha: float | None,
        source: str | None,
        explain: bool,
        stopping: threading.Event,
        patient: bool,
    ) -> None:
        super().__init__(client, detector, alpha)
        self._ask = lambda file: client.score(detector, file, alpha=alpha, source=source, explain=explain)
        self._stopping = stopping
        self._patient = patient

    def score(self, data: Data) -> Iterator[Row]:
        for item in data:
            yield with_verdict(self._score_one(item, data) | _label(item) | self.origin)

    def _score_one(self, item: Item, data: Data) -> Row:
        failures = 0
        retry = 0
        while True:
            try:
                results = self._ask((_base_name(item), self._file(item, data)))
                self.origin = {"detector": results.detector, "version": results.version}
                return results[0].to_dict()
            except InputError as error:
                return {"error": str(error)}
            except (UnreachableError, ProblemError) as error:
                if isinstance(error, ProblemError) and error.status in (401, 403, 404):
                    raise
                if self._may_be_the_file(error):
                    failures += 1
                if not retries.is_transient(error) or failures >= _MOST_FAILURES:
                    return {"error": str(error)}
                if retry == 0 and self._patient:
                    note(f"{item.name} waits for the server: {error}")
                # A camera pauses too, and so skips the frames that the server has no time for.
                stopped = self._stopping.wait(retries.pause(error, retry))
                if stopped or not self._patient:
                    return {"error": str(error)}
            retry += 1

    def _may_be_the_file(self, error: ClientError) -> bool:
        return isinstance(error, ProblemError) and not retries.is_busy(error) and self._client.ready()


class RemoteScorer(_ServerScorer):
    """Scores any number of images on a server, as a series of jobs."""

    def score(self, data: Data) -> Iterator[Row]:
        """Inputs are unpacked here, so that each has its own name and exactly one result."""
        waiting = deque[Row]()

        def files() -> Iterator[tuple[str, bytes]]:
            for item in data.for_view(self.view):
                label = _label(item)
                waiting.append(label)
                try:
                    yield _base_name(item), self._file(item, data)
                except InputError as error:
                    label["error"] = str(error)

        for result in self._client.batch(self._pinned, files(), alpha=self.alpha):
            while "error" in waiting[0]:
                yield with_verdict(waiting.popleft())
            yield result.to_dict() | waiting.popleft()
        yield from map(with_verdict, waiting)


def _base_name(item: Item) -> str:
    """What the server and its history call an item."""
    return item.name.rpartition("/")[2][-_LONGEST_NAME:]


def _label(item: Item) -> Row:
    return {"filename": item.name} | ({} if item.time is None else {"time": item.time})
