"""A scoring network as a manifest's parts and named arrays, and back."""

from typing import Any

import numpy as np
import torch

from oodflow import space_names
from oodflow.encoders.registry import ENCODERS
from oodflow.scoring.families import FamilyFusion
from oodflow.scoring.fusion import Fusion
from oodflow.scoring.network import ScoringNetwork, load_weights, stored_weights
from oodflow.signals.kinds import LIKELIHOOD, key_of
from oodflow.signals.likelihood import Likelihood
from oodflow.signals.registry import SIGNALS
from oodflow.storage.legacy import PREFIX as LEGACY
from oodflow.storage.manifest import Manifest, Part, SpaceRecord
from oodflow.storage.record import Weights

_FILES = "files."
_FUSIONS: dict[str, type[Fusion]] = {"families": FamilyFusion}


def parts_of(network: ScoringNetwork, flow_gains: dict[str, float]) -> dict[str, Any]:
    """The fields of a manifest that describe a newly fitted network."""
    spaces = []
    for space, encoder in network.spaces.items():
        likelihood = network.scorers[key_of(space, LIKELIHOOD)]
        assert isinstance(likelihood, Likelihood)
        spaces.append(
            SpaceRecord(
                name=space,
                type=space_names.parse(space)[0],
                settings=encoder.config.model_dump(mode="json"),
                evaluations=likelihood.density.evaluations,
                flow_gain=flow_gains.get(space, 0.0),
            )
        )
    scorers = [_part(signal, SIGNALS) for signal in network.scorers.values()]
    return {"spaces": spaces, "scorers": scorers, "fusion": _part(network.fusion, _FUSIONS)}


def updated_scorers(parts: list[Part], network: ScoringNetwork) -> list[Part]:
    """A manifest's `scorers`, with the settings that the network's signals have now."""
    signals = zip(parts, network.scorers.values(), strict=True)
    return [Part(type=part.type, settings=signal.config.model_dump(mode="json")) for part, signal in signals]


def arrays_of(network: ScoringNetwork, standalone: bool) -> Weights:
    """With `standalone`, also the weights that it would otherwise fetch."""
    weights = {key: tensor.cpu().contiguous().numpy() for key, tensor in stored_weights(network).items()}
    for number, encoder in enumerate(network.spaces.values()):
        files = encoder.standalone_files() if standalone else encoder.files
        weights |= {f"{_FILES}{number}.{name}": np.frombuffer(data, np.uint8) for name, data in files.items()}
    return weights


def network_of(manifest: Manifest, weights: Weights, device: torch.device) -> ScoringNetwork:
    """`weights` must hold what `arrays_of` gave, and nothing else."""
    encoders = {}
    for number, space in enumerate(manifest.spaces):
        files = {name: data.tobytes() for name, data in take(weights, f"{_FILES}{number}.").items()}
        encoder = _class_of(space, ENCODERS)
        encoders[space.name] = encoder(encoder.Config.model_validate(space.settings), device, files)
    signals = [_built(part, SIGNALS).to(device) for part in manifest.scorers]
    network = ScoringNetwork(encoders, signals, _built(manifest.fusion, _FUSIONS).to(device))
    load_weights(network, {key: torch.tensor(each) for key, each in weights.items()})
    return network


def take(weights: Weights, prefix: str) -> Weights:
    """Remove the arrays whose names start with `prefix`, and give them without it."""
    return {key.removeprefix(prefix): weights.pop(key) for key in list(weights) if key.startswith(prefix)}


def _part(module: Any, registry: dict[str, Any]) -> Part:
    name = next(name for name, each in registry.items() if each is type(module))
    return Part(type=name, settings=module.config.model_dump(mode="json"))


def _built(part: Part, registry: dict[str, Any]) -> Any:
    module = _class_of(part, registry)
    return module(module.Config.model_validate(part.settings))


def _class_of(part: Part, registry: dict[str, Any]) -> Any:
    if part.type.startswith(LEGACY):
        from oodflow.storage.legacy.modules import MODULES

        return MODULES[part.type]
    return registry[part.type]
