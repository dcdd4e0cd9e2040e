"""A fitted detector, with all its parts in view. The worker and the command use this; users get `Detector`."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

import torch
from torch import nn

from oodflow.fitting import pipeline
from oodflow.images.data import Data
from oodflow.plan import Plan, PresetName, check_seed
from oodflow.progress import Progress, silent
from oodflow.runtimes.devices import choose_device
from oodflow.spaces.ensemble import Ensemble
from oodflow.spaces.space import Space
from oodflow.storage import probes
from oodflow.storage.catalogue import Catalogue
from oodflow.storage.files import Files
from oodflow.storage.manifest import FORMAT_VERSION, Manifest, SpaceRecord
from oodflow.storage.record import Record
from oodflow.verdicts.statistics import Histogram


@dataclass
class Model:
    ensemble: Ensemble
    record: Record
    name: str | None = None
    version: int | None = None

    @property
    def manifest(self) -> Manifest:
        return self.record.manifest

    @classmethod
    def fit(
        cls, data: Data, plan: Plan, device: str, progress: Progress = silent, checkpoints: str | None = None
    ) -> Self:
        folder = Files(checkpoints) if checkpoints else None
        ensemble, calibration = pipeline.fit(data, plan, choose_device(device), progress, folder)
        return cls(
            ensemble, _record(ensemble, calibration, None if plan.spaces or plan.paper else plan.preset, plan.seed)
        )

    def calibrated(self, data: Data, seed: int, progress: Progress = silent) -> Self:
        known, trained = self.record.known_hashes, self.manifest.images.training
        calibration = pipeline.calibrate(self.ensemble, data, known, trained, check_seed(seed), progress)
        return type(self)(self.ensemble, _record(self.ensemble, calibration, self.manifest.preset, seed))

    @classmethod
    def load(cls, catalogue: Catalogue, detector: str, device: str) -> Self:
        """Checks that this machine reproduces the stored test scores."""
        opened, chosen = catalogue.open(detector), choose_device(device)
        weights, manifest = catalogue.weights(opened), opened.record.manifest
        spaces = [Space(space.name, chosen, space.settings) for space in manifest.spaces]
        nn.ModuleList(spaces).load_state_dict({key: torch.from_numpy(each) for key, each in weights.items()})
        ensemble = Ensemble(manifest.view, spaces, manifest.searches)
        probes.verify(manifest, ensemble.read(probes.frames(manifest.view)).values)
        return cls(ensemble, opened.record, opened.name, opened.version)

    def save(self, catalogue: Catalogue, name: str, promote: bool = True) -> int:
        state = nn.ModuleList(self.ensemble.spaces).state_dict()
        weights = {key: tensor.cpu().contiguous().numpy() for key, tensor in state.items()}
        self.version, self.name = catalogue.add(name, self.record, weights, promote), name
        return self.version


def _record(ensemble: Ensemble, calibration: pipeline.Calibration, preset: PresetName | None, seed: int) -> Record:
    reference, probed = calibration.reference, ensemble.read(probes.frames(ensemble.view)).values
    spaces = [
        SpaceRecord(
            name=space.name,
            settings=space.settings,
            evaluations=space.density.evaluations,
            flow_gain=calibration.flow_gains[space.name],
            heat_scale=calibration.heat_scale if space.name in ensemble.mapping_spaces else 1,
        )
        for space in ensemble.spaces
    ]
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        created=datetime.now(UTC),
        seed=seed,
        images=calibration.intake,
        preset=preset,
        view=ensemble.view,
        spaces=spaces,
        searches=ensemble.searches,
        signals=reference.statistics,
        weights=reference.weights,
        score_histogram=Histogram.of(reference.calibration_scores),
        strangest=calibration.strangest,
        probes={key: probed[key].tolist() for key in reference.statistics},
    )
    return Record(manifest, reference.calibration, calibration.known_hashes)
