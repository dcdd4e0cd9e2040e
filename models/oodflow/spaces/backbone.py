"""A pretrained vision model from the Hugging Face hub or a folder, as a source of features."""

import hashlib
import json
import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from oodflow.errors import UnavailableError
from oodflow.images.decode import Frame, resize
from oodflow.linear import Linear
from oodflow.spaces.base import to_tensor

_DEFAULT_SIDE = 224
_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Backbone:
    """Not a module, so that its weights stay out of a stored detector. Runs no remote code and reads no pickle."""

    def __init__(self, source: str, revision: str | None, device: torch.device) -> None:
        self.source = str(Path(source).expanduser().resolve()) if Path(source).expanduser().is_dir() else source
        self._device = device
        try:
            model, preprocessing, self.revision = _load(self.source, revision)
        except Exception as error:  # transformers and the hub client share no base class
            raise UnavailableError(
                f"cannot load the backbone {source} ({_first_line(error)}). Without the hub, "
                "fit with --space pixel-ae, or copy the model's files here and use --space hf:FOLDER"
            ) from error
        self.weights_sha256 = _digest(model)
        self._model = model.eval().requires_grad_(False).to(device)
        self._side = _input_side(preprocessing)
        self._mean = torch.tensor(preprocessing.get("image_mean", _IMAGENET_MEAN), device=device).view(-1, 1, 1)
        self._deviation = torch.tensor(preprocessing.get("image_std", _IMAGENET_DEVIATION), device=device).view(
            -1, 1, 1
        )
        for layer in model.modules():
            if type(layer) is nn.Linear:
                layer.__class__ = Linear

    def embed(self, frames: list[Frame]) -> tuple[Tensor, Tensor]:
        """Unit vectors for the whole frame, N x D, and for its patches, N x rows x columns x D."""
        pixels = to_tensor(resize(frames, self._side, self._side), self._device)
        tokens = self._model(pixel_values=(pixels - self._mean) / self._deviation).last_hidden_state
        if tokens.ndim == 4:  # a convolutional network
            patches = tokens.permute(0, 2, 3, 1)
            whole = patches.mean((1, 2))
        else:  # class and register tokens, if any, come before the grid
            grid = math.isqrt(tokens.shape[1])
            patches = tokens[:, -grid * grid :].unflatten(1, (grid, grid))
            whole = tokens[:, 0] if tokens.shape[1] > grid * grid else tokens.mean(1)
        return functional.normalize(whole, dim=-1), functional.normalize(patches, dim=-1)


def _load(source: str, revision: str | None) -> tuple[nn.Module, dict[str, Any], str | None]:
    import transformers  # takes seconds, and `pixel-ae` alone never needs it

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if not Path(source).is_dir():
        # The cache names a snapshot's folder for its commit.
        revision = Path(str(transformers.utils.cached_file(source, "config.json", revision=revision))).parent.name
    model = transformers.AutoModel.from_pretrained(
        source, revision=revision, trust_remote_code=False, use_safetensors=True, dtype=torch.float32
    )
    model = getattr(model, "vision_model", model)
    if model.main_input_name != "pixel_values":
        raise ValueError("it is not a vision model")
    found = transformers.utils.cached_file(
        source, "preprocessor_config.json", revision=revision, _raise_exceptions_for_missing_entries=False
    )
    preprocessing = json.loads(Path(found).read_bytes()) if found else {}
    preprocessing.setdefault("size", getattr(model.config, "image_size", _DEFAULT_SIDE))
    return model, preprocessing, revision


def _input_side(preprocessing: dict[str, Any]) -> int:
    size = preprocessing.get("crop_size") or preprocessing["size"]
    return int(size.get("height") or size.get("shortest_edge", _DEFAULT_SIDE) if isinstance(size, dict) else size)


def _digest(model: nn.Module) -> str:
    """Leaves out names, order and the pooler: transformers renames layers, and invents a pooler that a file lacks."""
    tensors = (tensor for name, tensor in model.named_parameters() if "pooler" not in name)
    digests = sorted(hashlib.sha256(tensor.detach().contiguous().numpy().data).digest() for tensor in tensors)
    return hashlib.sha256(b"".join(digests)).hexdigest()


def _first_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
