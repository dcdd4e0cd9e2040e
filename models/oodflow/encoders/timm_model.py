"""One of timm's classifiers: what it gives to its own last layer, and the map or tokens that this is pooled from."""

import difflib
from typing import Any

from torch import Tensor, nn

from oodflow.encoders.backbone import BackboneEncoder, LastLayer, as_grid
from oodflow.encoders.pretrained import Normaliser
from oodflow.errors import InputError
from oodflow.extras import import_extra


class TimmEncoder(BackboneEncoder):
    @classmethod
    def on_hub(cls, source: str) -> str:
        """From a name as `timm.create_model` takes it, with or without its tag, or from `ORG/MODEL`."""
        timm = import_extra("timm", "timm")
        if "/" in source:
            return source.removeprefix("hf-hub:").removeprefix("hf_hub:")
        known = timm.list_pretrained()
        if not any(source in (name, name.partition(".")[0]) for name in known):
            nearest = "".join(f"; did you mean {name}?" for name in difflib.get_close_matches(source, known, 1))
            raise InputError(f"timm has no pretrained model called {source!r}{nearest}")
        return str(timm.get_pretrained_cfg(source).hf_hub_id)

    def _wrapped(self, model: Any) -> nn.Module:
        return _Pooled(model, Normaliser(self.config.preprocessing.mean, self.config.preprocessing.deviation))


class _Pooled(LastLayer):
    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Each architecture pools in its own way, so timm does it."""
        found = self.model(self.normaliser(pixels), do_pooling=True)
        return found.pooler_output, as_grid(found.last_hidden_state)
