"""A parser process. It opens archives, arrays, videos and stacks for the front end, under a cap on its memory."""

import io
import logging
import os
import resource
import time
from contextlib import suppress
from functools import partial
from itertools import islice
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from typing import IO, Any

from oodflow.errors import OodflowError
from oodflow.inputs.items import Item
from oodflow.inputs.limits import lift_pillows_limit
from oodflow.inputs.sources.reader import Reader
from oodflow.inputs.sources.vector_reader import VectorReader
from oodflow_service.parsing.messages import PIECE_BYTES, ParseReply, ParseRequest
from oodflow_worker.messages import Page, Problem, Upload
from oodflow_worker.supervision.pipes import connect_to_parent

_MOST_ROWS_A_REPLY = 256
_MOST_SILENT_SECONDS = 1


class _SharedFile(io.RawIOBase):
    """A file that the front end also has open. It keeps its own position, since the descriptor's is shared."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = os.preadv(self._descriptor, [buffer], self._position)
        self._position += count
        return count

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: os.fstat(self._descriptor).st_size}
        if origins[whence] + offset < 0:
            raise OSError("a seek before the start of the file")
        self._position = origins[whence] + offset
        return self._position

    def close(self) -> None:
        if not self.closed:
            os.close(self._descriptor)
        super().close()


class _Replies(logging.Handler):
    """Gathers one file's images into replies. As a log handler, it hears the name of each file that is skipped."""

    def __init__(self, connection: Connection, own_file: IO[bytes]) -> None:
        super().__init__()
        self._connection = connection
        self._own_file = own_file
        self._multiframe: object = None
        self._reset()

    def emit(self, record: logging.LogRecord) -> None:
        self._skipped.append(record.getMessage())
        self._send_if_due()

    def add(self, item: Item) -> None:
        if item.place:
            multiframe, number = item.place
            if multiframe is not self._multiframe:
                self._multiframe = multiframe
                self._announce(multiframe.file)
            upload = Upload(item.name, page=Page(number=number))
        else:
            upload = Upload.of(item)
        self._uploads.append(upload)
        self._bytes += len(upload.data)
        self._send_if_due()

    def send(self, **fields: Any) -> None:
        self._connection.send_bytes(ParseReply(skipped=self._skipped, **fields).packed(self._uploads))
        self._reset()

    def _announce(self, file: IO[bytes]) -> None:
        if file is self._own_file:
            self.send(opens_own_file=True)
            return
        self.send(opens_bytes=file.seek(0, io.SEEK_END))
        file.seek(0)
        for piece in iter(partial(file.read, PIECE_BYTES), b""):
            self._connection.send_bytes(piece)

    def _send_if_due(self) -> None:
        full = len(self._uploads) + len(self._skipped) >= _MOST_ROWS_A_REPLY or self._bytes >= PIECE_BYTES
        if full or time.monotonic() - self._sent_at > _MOST_SILENT_SECONDS:
            self.send()

    def _reset(self) -> None:
        self._uploads: list[Upload] = []
        self._skipped: list[str] = []
        self._bytes = 0
        self._sent_at = time.monotonic()


def _cap_memory(most: int) -> None:
    _, hard = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (most if hard == resource.RLIM_INFINITY else min(most, hard), hard))


def _parse(connection: Connection, request: ParseRequest, file: IO[bytes]) -> None:
    kind = VectorReader if request.vectors else Reader
    reader = kind(request.limits, request.budget, request.over_budget, request.sampling)
    read = reader.from_upload if request.folder_rules else reader.from_stream
    replies = _Replies(connection, file)
    logging.getLogger("oodflow.skipped").handlers = [replies]
    try:
        for item in islice(read(request.name, file), request.most_images):
            replies.add(item)
    except MemoryError:
        connection.send_bytes(ParseReply(out_of_memory=True).packed([]))
    except OodflowError as error:
        replies.send(problem=Problem.of(error))
    else:
        replies.send(budget_left=reader.budget)


def _answer(connection: Connection) -> None:
    request = ParseRequest.model_validate_json(connection.recv_bytes())
    _cap_memory(request.memory_bytes)
    file: IO[bytes]
    if request.by_descriptor:
        file = io.BufferedReader(_SharedFile(recv_handle(connection)))
    else:
        file = io.BytesIO(connection.recv_bytes())
    with file:
        _parse(connection, request, file)


def main() -> None:
    connection, _ = connect_to_parent()
    lift_pillows_limit()
    logging.getLogger().addHandler(logging.NullHandler())  # a library's remarks on a file could quote its header
    logging.getLogger("oodflow.skipped").setLevel(logging.INFO)
    with suppress(EOFError, ConnectionError):
        while True:
            _answer(connection)


if __name__ == "__main__":
    main()
