"""Pictures of flagged live images, if the operator has asked for them. The files lie in the store."""

import logging
import threading
import uuid
from collections import deque
from dataclasses import dataclass, field

from sqlalchemy import Connection, select

from oodflow.errors import NotFoundError, OodflowError
from oodflow.inputs.limits import MEGABYTE
from oodflow.storage.files import Files
from oodflow_service.history import results as result_rows
from oodflow_service.history.database import Database
from oodflow_service.history.schema import pictures, results, sources
from oodflow_service.schemas import Flagged
from oodflow_service.settings import ServiceSettings
from oodflow_worker.logs import RateLimitedLog

_MOST_WAITING_BYTES = 256 * MEGABYTE
_FLUSH_SECONDS = 10
_IDS_A_STATEMENT = 500

log = logging.getLogger(__name__)


@dataclass
class NewPicture:
    result_id: int
    source_id: int
    event_id: str
    thumbnail: str
    """A `data:` URL."""
    original: bytes
    """Empty if the whole file is not kept."""
    file: str = field(default_factory=lambda: uuid.uuid4().hex)


class Gallery:
    """Each source's newest pictures.

    A row is written before its files and deleted after them, so a kill leaves no picture that nothing would remove.
    The files are written by a thread of their own, so a slow store does not hold up the history.
    """

    def __init__(self, settings: ServiceSettings, database: Database) -> None:
        self.size = settings.gallery_size
        self.most_bytes = settings.gallery_mb * MEGABYTE
        self._database = database
        self._files = Files(settings.store)
        self._changed = threading.Condition()
        self._waiting: deque[list[NewPicture]] = deque()
        self._waiting_bytes = 0
        self._limited_log = RateLimitedLog(log)

    def start(self) -> None:
        if self.size:
            threading.Thread(target=self._keep_storing, name="gallery", daemon=True).start()

    def insert(self, connection: Connection, new: list[NewPicture]) -> None:
        rows = [
            {
                "result_id": each.result_id,
                "source_id": each.source_id,
                "event_id": each.event_id,
                "file": each.file,
                "original_bytes": len(each.original),
            }
            for each in new
        ]
        if rows:
            connection.execute(pictures.insert(), rows)

    def store_later(self, new: list[NewPicture]) -> None:
        """Once their rows are committed."""
        if not new:
            return
        with self._changed:
            if self._waiting_bytes > _MOST_WAITING_BYTES:
                self._limited_log.warning("the store is too slow for the gallery, so some pictures are not kept")
                return
            self._waiting_bytes += _bytes_of(new)
            self._waiting.append(new)
            self._changed.notify_all()

    def flush(self, seconds: float = _FLUSH_SECONDS) -> None:
        """Wait for the pictures that have been handed over so far."""
        with self._changed:
            last = self._waiting[-1] if self._waiting else None
            self._changed.wait_for(lambda: not any(each is last for each in self._waiting), seconds)

    def newest(self, name: str, version: int | None) -> list[Flagged]:
        """Of all of a detector's sources."""
        conditions = [sources.c.detector == name]
        if version is not None:
            conditions.append(results.c.version == version)
        with self._database.reading() as connection:
            found = result_rows.with_pictures(connection, *conditions, limit=self.size)
        images = []
        for row, source, file in found:
            thumbnail = self._files.read(_thumbnail_path(file))
            if thumbnail:
                own = {"id": str(row["id"]), "time": row["scored_at"], "source": source}
                images.append(Flagged(**row | own, thumbnail=thumbnail.decode()))
        return images

    def thumbnail(self, result_id: int) -> str:
        """A `data:` URL."""
        data = self._files.read(_thumbnail_path(self._file_of(result_id)))
        if data is None:
            raise NotFoundError("the picture of this image is no longer in the store")
        return data.decode()

    def original(self, result_id: int) -> bytes:
        data = self._files.read(_original_path(self._file_of(result_id)))
        if data is None:
            raise NotFoundError(
                "only a small picture of this image is left: whole files are kept up to OODFLOW_GALLERY_MB, "
                "and never for the frames of an uploaded video or stack"
            )
        return data

    def remove_orphans(self) -> None:
        """Remove the pictures of expired results and of retired sources, which include a deleted detector's."""
        query = (
            select(pictures.c.result_id, pictures.c.file)
            .join(sources, sources.c.id == pictures.c.source_id)
            .outerjoin(results, results.c.id == pictures.c.result_id)
            .where(sources.c.retired | results.c.id.is_(None))
        )
        with self._database.reading() as connection:
            found = connection.execute(query).all()
        self._remove({each.result_id: each.file for each in found})

    def _file_of(self, result_id: int) -> str:
        with self._database.reading() as connection:
            file = connection.scalar(select(pictures.c.file).where(pictures.c.result_id == result_id))
        if file is None:
            raise NotFoundError("no picture of this image is kept: see OODFLOW_GALLERY_SIZE")
        return file

    def _keep_storing(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
                batches = list(self._waiting)
            new = [picture for batch in batches for picture in batch]
            try:
                for source_id in {each.source_id for each in new}:
                    self._store(source_id, [each for each in new if each.source_id == source_id])
            except (OodflowError, OSError) as error:
                self._limited_log.warning(f"some pictures are not kept: {error}")
            with self._changed:
                for _ in batches:
                    self._waiting.popleft()
                self._waiting_bytes -= _bytes_of(new)
                self._changed.notify_all()

    def _store(self, source_id: int, new: list[NewPicture]) -> None:
        kept = self._trim(source_id)
        written = [each for each in new if each.result_id in kept]
        for picture in written:
            if kept[picture.result_id]:
                self._files.write(_original_path(picture.file), picture.original)
            self._files.write(_thumbnail_path(picture.file), picture.thumbnail.encode())
        # Another front end may have trimmed these rows before their files were there.
        kept = self._trim(source_id)
        for picture in written:
            if picture.result_id not in kept:
                self._remove_files(picture.file)
            elif picture.original and not kept[picture.result_id]:
                self._files.remove(_original_path(picture.file))

    def _trim(self, source_id: int) -> dict[int, bool]:
        """Cut a source's gallery to its limits. Returns the results that are left, and whether each has its file."""
        query = select(pictures).where(pictures.c.source_id == source_id).order_by(pictures.c.result_id.desc())
        with self._database.reading() as connection:
            rows = connection.execute(query).all()
        self._remove({each.result_id: each.file for each in rows[self.size :]})
        kept = {}
        total = 0
        for row in rows[: self.size]:
            total += row.original_bytes
            kept[row.result_id] = row.original_bytes > 0 and total <= self.most_bytes
            if row.original_bytes and not kept[row.result_id]:
                self._files.remove(_original_path(row.file))
                with self._database.writing() as connection:
                    own = pictures.c.result_id == row.result_id
                    connection.execute(pictures.update().where(own), {"original_bytes": 0})
        return kept

    def _remove(self, files: dict[int, str]) -> None:
        ids = list(files)
        for start in range(0, len(ids), _IDS_A_STATEMENT):
            some = ids[start : start + _IDS_A_STATEMENT]
            for id in some:
                self._remove_files(files[id])
            with self._database.writing() as connection:
                connection.execute(pictures.delete().where(pictures.c.result_id.in_(some)))

    def _remove_files(self, file: str) -> None:
        self._files.remove(_original_path(file))
        self._files.remove(_thumbnail_path(file))


def _bytes_of(new: list[NewPicture]) -> int:
    return sum(len(each.thumbnail) + len(each.original) for each in new)


def _thumbnail_path(file: str) -> str:
    return f"gallery/{file}.thumbnail"


def _original_path(file: str) -> str:
    return f"gallery/{file}.original"
