"""Inside a child process: from uploads to items."""

import io
from collections.abc import Iterable, Iterator

from oodflow.errors import InputError, LimitError
from oodflow.images import unreeling
from oodflow.images.decode import open_reel
from oodflow.images.items import Item
from oodflow.images.limits import ImageLimits
from oodflow.images.reels import Reel
from oodflow.storage.files import Files
from oodflow_worker.messages import Page, Upload


class Unpacker:
    """Keeps the last video or stack open, since the next task probably goes on with it."""

    def __init__(self, store: str, limits: ImageLimits) -> None:
        self._files, self._limits = Files(store), limits
        self._last: tuple[str | bytes, Reel] | None = None

    def items(self, uploads: Iterable[Upload]) -> Iterator[Item]:
        for name, data, error, too_large, page in uploads:
            if error:
                yield Item.broken(name, (LimitError if too_large else InputError)(error))
            else:
                yield self._page(name, data, page) if page else Item.holding(name, data)

    def close(self) -> None:
        """A file that is held open keeps its room on the disk, even once its job has removed it."""
        if self._last:
            self._last[1].file.close()
        self._last = None

    def _page(self, name: str, data: bytes, page: Page) -> Item:
        try:
            if self._last is None or self._last[0] != (page.stored or data):
                self.close()
                file = self._files.open(page.stored) if page.stored else io.BytesIO(data)
                self._last = page.stored or data, open_reel(file, self._limits)
        except InputError as error:
            return Item.broken(name, error)
        except FileNotFoundError:
            pass
        if self._last is None or page.number >= len(self._last[1]):
            return Item.broken(name, InputError("its copy in the store is damaged: submit it again"))
        return unreeling.item(name, self._last[1], page.number)
