"""Where pretrained weights come from, and whether they are still the ones that a detector was fitted with."""

import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Self, TypeVar

import huggingface_hub
from torch import nn

from oodflow import space_names
from oodflow.encoders.base import Files
from oodflow.errors import UnavailableError
from oodflow.extras import import_extra

_MODEL_FILE = re.compile(r"((pre)?processor_)?config\.json|\w[\w.-]*\.safetensors(\.index\.json)?")
_Found = TypeVar("_Found")


class Place(NamedTuple):
    """A folder, or a name on the Hugging Face hub."""

    source: str
    revision: str | None

    def file(self, name: str) -> Path:
        if Path(self.source).is_dir():
            return Path(self.source, name)
        return Path(huggingface_hub.hf_hub_download(self.source, name, revision=self.revision))

    def optional_file(self, name: str) -> Path | None:
        """None only if the model is known to have no such file. One that cannot be fetched is an error, at once."""
        if Path(self.source).is_dir():
            return self.file(name) if self.file(name).exists() else None
        cached = huggingface_hub.try_to_load_from_cache(self.source, name, revision=self.revision)
        if cached is not None:
            return Path(cached) if isinstance(cached, str) else None
        try:
            exists = huggingface_hub.file_exists(self.source, name, revision=self.revision)  # it makes no retries
        except Exception as error:  # the hub client and its HTTP library share no base class
            raise OSError(f"its {name} is not in the cache, and the hub cannot be reached") from error
        return self.file(name) if exists else None


@dataclass
class Origin:
    """A model on the hub, in a folder, or among a detector's own files. Loading fills in the revision and the hash."""

    source: str
    revision: str | None = None
    weights_sha256: str | None = None
    files: Files = field(default_factory=dict)
    """The encoder's. A folder's model is copied into them, since no other machine has that folder."""
    folder_form: str = f"{space_names.HUB}:FOLDER"

    @classmethod
    def named(cls, space: str, on_hub: Callable[[str], str]) -> Self:
        """`on_hub` gives the hub's name for what follows the space's colon, which may be nothing."""
        kind, source = space_names.parse(space)
        folder_form = f"{space_names.HUB if kind == space_names.DINOV2 else kind}:FOLDER"
        folder = Path(source).expanduser()
        if source and folder.is_dir():
            return cls(str(folder.resolve()), files=_model_files(folder), folder_form=folder_form)
        return cls(on_hub(source), folder_form=folder_form)

    def read(self, reader: Callable[[Place], _Found]) -> _Found:
        try:
            with self._place() as place:
                return reader(place)
        except Exception as error:  # transformers, diffusers and the hub client share no base class
            if isinstance(error, ImportError) and "timm" in str(error):  # transformers runs timm's models through it
                import_extra("timm", "timm")
            raise UnavailableError(
                f"cannot load the model {self.source} ({first_line(error)}). Without the hub, "
                f"fit with --space pixel-ae, or copy the model's files here and use --space {self.folder_form}"
            ) from error

    def load(self, loader: Callable[[Place], nn.Module]) -> Any:
        model = self.read(loader)
        found = _digest(model)
        if self.weights_sha256 not in (None, found):
            raise UnavailableError(
                f"the weights of {self.source} are not those that this detector was fitted with: "
                "restore them, or fit again"
            )
        self.weights_sha256 = found
        return model

    def model_files(self) -> Files:
        """Of a model that has been loaded, so that the hub's cache has them."""
        return self._own_files() or _model_files(Place(self.source, self.revision).file("config.json").parent)

    def identity(self) -> dict[str, Any]:
        return {"source": self.source, "revision": self.revision, "weights_sha256": self.weights_sha256}

    def _own_files(self) -> Files:
        return {name: data for name, data in self.files.items() if _MODEL_FILE.fullmatch(name)}

    @contextmanager
    def _place(self) -> Iterator[Place]:
        own = self._own_files()
        if own:
            with TemporaryDirectory(prefix="oodflow-") as folder:
                for name, data in own.items():
                    Path(folder, name).write_bytes(data)
                yield Place(folder, None)
            return
        if not Path(self.source).is_dir():
            # The cache names a snapshot's folder for its commit.
            self.revision = Place(self.source, self.revision).file("config.json").parent.name
        yield Place(self.source, self.revision)


def _model_files(folder: Path) -> Files:
    return {path.name: path.read_bytes() for path in sorted(folder.iterdir()) if _MODEL_FILE.fullmatch(path.name)}


def _digest(model: nn.Module) -> str:
    """Leaves out names, order and the pooler: transformers renames layers, and invents a pooler that a file lacks."""
    tensors = (tensor for name, tensor in model.named_parameters() if "pooler" not in name)
    digests = sorted(hashlib.sha256(tensor.detach().contiguous().numpy().data).digest() for tensor in tensors)
    return hashlib.sha256(b"".join(digests)).hexdigest()


def first_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
