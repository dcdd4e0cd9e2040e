"""Scoring on a server: any number of images as a series of jobs, or a camera's frames one by one."""

import threading
from collections import deque
from collections.abc import Iterator
from itertools import count

from oodflow.encoders.names import VECTORS
from oodflow.errors import InputError
from oodflow.inputs.data import Data
from oodflow.inputs.decode import decode
from oodflow.inputs.formats import filetypes
from oodflow.inputs.items import Item
from oodflow.inputs.view import View
from oodflow.result_files import Row
from oodflow.results import with_verdict
from oodflow.scoring.conformal import check_alpha
from oodflow_cli.terminal import note
from oodflow_client import Client, ProblemError, UnreachableError

_MOST_REFUSALS = 3
"""Of one file, by a server that is otherwise well."""


class _OnServer:
    def __init__(self, client: Client, detector: str, alpha: float | None) -> None:
        self._client, found = client, client.detector(detector).to_dict()
        self._pinned = f"{found['name']}@{found['version']}"
        self.alpha: float = found["alpha"] if alpha is None else check_alpha(alpha, found["images"]["calibration"])
        self.spaces: list[str] = found["spaces"]
        self.view = View(window=found.get("window"), vectors=VECTORS in self.spaces)

    def _file(self, item: Item, data: Data) -> bytes:
        """The server would unpack an archive that is named like a picture, and give several results for one input."""
        file = item.file_bytes()
        if not filetypes.is_picture(file[: filetypes.HEAD_BYTES]) or self.view.vectors:
            decode(file, data.limits, self.view)
        return file


class LiveScorer(_OnServer):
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
        """It follows promotions. While the server cannot answer, a patient one waits, and any other drops the frame.

        The client must have no patience of its own, since a stop could not end its wait.
        """
        super().__init__(client, detector, alpha)
        self._ask = lambda file: client.score(detector, file, alpha=alpha, source=source, explain=explain)
        self._stopping, self._patient = stopping, patient

    def score(self, data: Data) -> Iterator[Row]:
        for item in data:
            yield with_verdict(self._one(item, data) | _label(item))

    def _one(self, item: Item, data: Data) -> Row:
        refusals = 0
        for tries in count(1):
            try:
                return self._ask(self._file(item, data))[0].to_dict()
            except InputError as error:
                return {"error": str(error)}
            except UnreachableError as error:
                cause, hopeless = str(error), False
            except ProblemError as error:
                if error.status in (401, 403, 404):
                    raise
                refusals += error.status != 429 and self._client.ready()
                cause, hopeless = str(error), error.status in (413, 422) or refusals >= _MOST_REFUSALS
            if hopeless or self._stopping.wait(1) or not self._patient:
                break
            if tries == 1:
                note(f"{item.name} waits for the server: {cause}")
        return {"error": cause}


class RemoteScorer(_OnServer):
    def score(self, data: Data) -> Iterator[Row]:
        """Inputs are unpacked here, so that each has its own name and exactly one result."""
        waiting = deque[Row]()

        def files() -> Iterator[tuple[str, bytes]]:
            for item in data.for_view(self.view):
                waiting.append(label := _label(item))
                try:
                    yield item.name.rpartition("/")[2][-200:], self._file(item, data)
                except InputError as error:
                    label["error"] = str(error)

        for result in self._client.batch(self._pinned, files(), alpha=self.alpha):
            while "error" in (label := waiting.popleft()):
                yield with_verdict(label)
            yield result.to_dict() | label
        yield from map(with_verdict, waiting)


def _label(item: Item) -> Row:
    return {"filename": item.name} | ({} if item.time is None else {"time": item.time})
