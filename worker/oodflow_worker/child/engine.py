"""A child's main loop: it scores, fits and teaches, one task at a time."""

import time
from collections.abc import Iterable
from contextlib import suppress
from multiprocessing.connection import Connection

import torch

from oodflow.detector import Detector
from oodflow.errors import InputError, LimitError, OodflowError, OutOfMemoryError, StoreError, UnavailableError
from oodflow.explain.thumbnails import thumbnail_url
from oodflow.inputs.data import Data
from oodflow.monitoring.events import FrameSample
from oodflow.options import values_of
from oodflow.progress import Stopwatch
from oodflow.runtimes.devices import choose_device, naming_memory
from oodflow.scorer import Scored, Scorer
from oodflow.store import Store
from oodflow_worker.child.model_cache import ModelCache
from oodflow_worker.child.overall_progress import OverallProgress
from oodflow_worker.child.previews import preview_of, preview_without_detector
from oodflow_worker.child.unpacking import Unpacker
from oodflow_worker.jobs.records import FitOptions, TeachOptions
from oodflow_worker.jobs.store import JobStore
from oodflow_worker.messages import (
    LOAD,
    Entry,
    Fitting,
    Kind,
    Previewing,
    Problem,
    ProgressReport,
    Reply,
    Scoring,
    Upload,
    WarmUp,
    header_of,
)
from oodflow_worker.settings import TaskSettings
from oodflow_worker.supervision.supervisor import LOADING

_REPORT_SECONDS = 0.25
_IDLE_SECONDS = 2


class Engine:
    def __init__(self, settings: TaskSettings, connection: Connection) -> None:
        self._settings = settings
        self._connection = connection
        self._store = Store(settings.store)
        self._jobs = JobStore(settings.store)
        self._unpacker = Unpacker(settings.store, settings.image_limits)
        self._models = ModelCache(self._store, settings.device, settings.model_cache_mb)
        self._last_report = 0.0
        self._overall: OverallProgress | None = None
        """Of the fit or lesson in hand."""

    def serve(self) -> None:
        """Say whether we can work, then answer until the parent goes. An unforeseen exception is a crash."""
        with suppress(EOFError, ConnectionError):
            self._answer(None)
            while True:
                if not self._connection.poll(_IDLE_SECONDS):
                    self._unpacker.close()
                self._answer(self._connection.recv_bytes())

    def _answer(self, message: bytes | None) -> None:
        self._last_report = time.monotonic()
        self._overall = None
        try:
            device = choose_device(self._settings.device)
            reply = Reply() if message is None else self._run(message)
            reply.gpu_bytes = torch.cuda.memory_reserved(device) if device.type == "cuda" else None
        except OodflowError as error:
            reply = Reply(problem=Problem.of(error))
        if reply.problem and isinstance(reply.problem.error(), OutOfMemoryError):
            self._models.clear()
        self._send(reply)

    @naming_memory()
    def _run(self, message: bytes) -> Reply:
        try:
            kind = header_of(Kind, message).kind
            if kind == "fit":
                return self._fit(header_of(Fitting, message))
            if kind == "warm":
                return self._warm_up(header_of(WarmUp, message))
            if kind == "preview":
                return self._preview(*Previewing.unpacked(message))
            return self._score(*Scoring.unpacked(message))
        except FileNotFoundError as error:  # waiting would not bring it back
            raise UnavailableError(f"the worker has lost a file: {error}") from error
        except OSError as error:
            raise StoreError(f"the worker cannot use the store: {error.strerror or error}") from error

    def _warm_up(self, task: WarmUp) -> Reply:
        opened = self._store.open_staged(task.detector) if task.staged else self._store.open(task.detector)
        ready = self._models.warm_up(opened)
        return Reply(loading=not ready, cache_full=ready and self._models.is_full)

    def _preview(self, task: Previewing, uploads: list[Upload]) -> Reply:
        entries = []
        for item in self._unpacker.items(uploads):
            preview = preview_without_detector(item, task.window, task.with_original)
            entries.append(Entry(result={"filename": item.name}, preview=preview))
        return Reply(entries=entries)

    def _score(self, task: Scoring, uploads: list[Upload]) -> Reply:
        stopwatch = Stopwatch()
        model = self._models.loaded(task.key) or self._detector(task.detector, stopwatch)
        with_previews = task.preview != "nothing"
        scorer = Scorer(
            model,
            task.alpha,
            task.explain,
            self._progress,
            stopwatch,
            compare=with_previews,
            signatures=task.signatures,
        )
        entries = []
        for upload, scored in zip(uploads, scorer.stream(self._data(uploads)), strict=True):
            entry = _entry(scored, task)
            entries.append(entry)
            if with_previews and not isinstance(scored.source, InputError):
                (item,) = self._unpacker.items([upload])
                entry.preview = preview_of(
                    item, scored.source, model.manifest.view, scored.similar, task.preview == "original"
                )
        return Reply(entries=entries, stage_seconds=stopwatch.seconds)

    def _fit(self, task: Fitting) -> Reply:
        job = self._jobs.submission(task.job)
        uploads = (upload for index in range(len(job.chunks)) for upload in self._jobs.chunk(job, index))
        if job.teach:
            self._overall = OverallProgress.of_lesson(sum(job.chunks) - len(job.teach.masks or ()))
            model = self._taught(task.base, job.teach, uploads)
        else:
            config = (job.fit or FitOptions()).config(self._jobs.mask(job.id))
            data = self._data(uploads, job.skipped)
            self._overall = OverallProgress.of_fit(config, sum(job.chunks))
            model = Detector.from_config(
                data, config, self._settings.device, self._progress, self._jobs.checkpoints(job.id)
            )
        self._jobs.require_unfinished(job.id)
        version = self._store.stage(job.new_name, model.record, model.weights())
        if not self._jobs.keep_version(job.id, version):  # a worker that was taken for dead has done the same
            self._store.unstage(job.new_name, version)
        return Reply()

    def _taught(self, detector: str, options: TeachOptions, uploads: Iterable[Upload]) -> Detector:
        by_position = dict(enumerate(uploads))
        defects = [by_position.pop(position) for position in options.defects]
        masks = [by_position.pop(position) for position in options.masks or ()]
        fine = list(by_position.values())
        return self._detector(detector, Stopwatch()).teach(
            fine=self._data(fine) if fine else None,
            defect=self._data(defects) if defects else None,
            masks=None if options.masks is None else self._data(masks),
            progress=self._progress,
            **values_of(options.config()),
        )

    def _detector(self, detector: str, stopwatch: Stopwatch) -> Detector:
        opened = self._store.open(detector)
        loaded = self._models.loaded(opened.key)
        if loaded:
            return loaded
        self._send(Reply(progress=ProgressReport(stage=LOADING)))
        with stopwatch.timing(LOAD):
            loaded = self._models.take(opened)
        self._last_report = 0  # the next report must go out, to end the timeout that loading is given
        self._progress(LOAD, 0, 0)
        return loaded

    def _data(self, uploads: Iterable[Upload], skipped: int = 0) -> Data:
        return Data(self._unpacker.items(uploads), self._settings.image_limits, skipped)

    def _progress(self, stage: str, done: int, total: int) -> None:
        if self._overall:
            self._overall.advance(stage, done, total)
        now = time.monotonic()
        if now - self._last_report >= _REPORT_SECONDS:
            self._last_report = now
            report = ProgressReport(stage=stage, done=done, total=total)
            if self._overall:
                report.fraction = self._overall.fraction
                report.seconds_left = self._overall.seconds_left
            self._send(Reply(progress=report))

    def _send(self, reply: Reply) -> None:
        self._connection.send_bytes(reply.model_dump_json(exclude_defaults=True).encode())


def _entry(scored: Scored, task: Scoring) -> Entry:
    result, source, values, *_ = scored
    if isinstance(source, InputError):
        return Entry(result=result.to_dict(), too_large=isinstance(source, LimitError))
    thumbnail = thumbnail_url(source) if task.thumbnails and result.ood else None
    sample = FrameSample.of(source.overview) if task.samples and source.vector is None else None
    return Entry(result=result.to_dict(), values=values, thumbnail=thumbnail, signature=scored.signature, sample=sample)
