"""The front end's side of its parser processes: starting them, talking to them, and replacing those that fail."""

import asyncio
import io
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.reduction import send_handle
from queue import Empty, LifoQueue
from tempfile import SpooledTemporaryFile
from typing import IO, Any, Protocol, TypeVar

from oodflow.errors import InputError, LimitError, OodflowError
from oodflow.inputs.limits import MEGABYTE
from oodflow_service.parsing.messages import PIECE_BYTES, ParseReply, ParseRequest
from oodflow_worker.messages import Upload
from oodflow_worker.supervision.pipes import spawn

_PROCESSES = 4
_COPIES_OF_A_FILE = 3
_MOST_BYTES_READ_WHOLE = 1024 * MEGABYTE
"""A DICOM series is read whole and then copied, so a large file earns more memory."""
_SLOWEST_BYTES_A_SECOND = 5 * MEGABYTE
_START_SECONDS = 60
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
_Result = TypeVar("_Result")

log = logging.getLogger(__name__)


class Receiver(Protocol):
    """Takes what a parser finds in a file, in the file's order."""

    def open_multiframe(self, file: IO[bytes]) -> None:
        """The pages that follow are those of this video or stack. It is valid only during the call."""

    def add_images(self, uploads: list[Upload]) -> None: ...

    def add_skipped(self, names: list[str]) -> None: ...


class ParserError(InputError):
    """The parser crashed or hung on a file."""


class ParserMemoryError(ParserError, LimitError):
    """The parser reached its cap on memory."""


class _Parser:
    def __init__(self, timeout: float) -> None:
        self.process, self._connection = spawn(
            "oodflow_service.parsing", "parser", timeout + _START_SECONDS, _ONE_THREAD
        )
        self._start_seconds = _START_SECONDS

    def parse(self, request: ParseRequest, file: IO[bytes], receiver: Receiver, timeout: float) -> ParseReply:
        """Give the receiver all that is found, and return the last reply."""
        self._talk(self._connection.send_bytes, request.model_dump_json().encode())
        if request.by_descriptor:
            self._talk(send_handle, self._connection, file.fileno(), self.process.pid)
        else:
            self._talk(self._connection.send_bytes, file.read())
        while True:
            reply, uploads = ParseReply.unpacked(self._receive(timeout))
            receiver.add_images(uploads)
            receiver.add_skipped(reply.skipped)
            if reply.opens_own_file:
                receiver.open_multiframe(file)
            elif reply.opens_bytes:
                with SpooledTemporaryFile(PIECE_BYTES) as copy:
                    while copy.tell() < reply.opens_bytes:
                        copy.write(self._receive(timeout))
                    receiver.open_multiframe(copy)
            elif reply.problem or reply.out_of_memory or reply.budget_left is not None:
                return reply

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()
        self._connection.close()

    def _receive(self, timeout: float) -> bytes:
        if not self._connection.poll(timeout + self._start_seconds):
            raise ParserError(f"reading it made no progress for {timeout:.0f} s")
        self._start_seconds = 0
        return self._talk(self._connection.recv_bytes)

    @staticmethod
    def _talk(operation: Callable[..., _Result], *arguments: Any) -> _Result:
        try:
            return operation(*arguments)
        except (EOFError, OSError):
            raise ParserError("reading it crashed the parser") from None


class ParserPool:
    """Threads that each talk to one parser process at a time. A process starts when it is first needed."""

    def __init__(self, memory_mb: float, timeout: float) -> None:
        """`timeout` is the silence that a parser is allowed on a small file."""
        self._memory_mb = memory_mb
        self._timeout = timeout
        self._idle = LifoQueue[_Parser]()
        self._threads = ThreadPoolExecutor(_PROCESSES)

    async def run(self, work: Callable[..., _Result], *arguments: Any) -> _Result:
        """Run work that calls `parse`, in one of the pool's threads."""
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)

    def parse(self, request: ParseRequest, file: IO[bytes], receiver: Receiver) -> float:
        """Give the receiver the images in a file, and return what is left of the request's budget."""
        size = file.seek(0, io.SEEK_END)
        file.seek(0)
        memory = self._memory_mb * MEGABYTE + _COPIES_OF_A_FILE * min(size, _MOST_BYTES_READ_WHOLE)
        by_descriptor = size > PIECE_BYTES and not isinstance(file, io.BytesIO)
        request = request.model_copy(update={"memory_bytes": int(min(memory, 2**62)), "by_descriptor": by_descriptor})
        parser = self._take()
        try:
            reply = parser.parse(request, file, receiver, self._timeout + size / _SLOWEST_BYTES_A_SECOND)
            if reply.out_of_memory:
                raise ParserMemoryError(
                    f"reading it is over the limit of {memory / MEGABYTE:.0f} MB of memory (OODFLOW_MAX_PARSER_MB)"
                )
        except BaseException as error:
            parser.close()
            if isinstance(error, ParserError):
                log.warning("a parser process failed on a file: %s", error)
            raise
        self._idle.put(parser)
        if reply.problem:
            failure: OodflowError = reply.problem.error()
            raise failure
        return reply.budget_left or 0

    def _take(self) -> _Parser:
        while True:
            try:
                parser = self._idle.get_nowait()
            except Empty:
                return _Parser(self._timeout)
            if parser.process.poll() is None:
                return parser
            parser.close()
