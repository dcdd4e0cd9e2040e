"""A fitted detector, with all its parts in view. The worker and the command use this; users get `Detector`."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from oodflow.fitting import pipeline, teaching
from oodflow.fitting.checkpoints import Checkpoints
from oodflow.images.data import Data
from oodflow.plan import Aim, Plan, check_seed
from oodflow.progress import Progress, silent
from oodflow.runtimes.devices import choose_device, naming_memory
from oodflow.spaces.ensemble import Ensemble
from oodflow.spaces.space import Space
from oodflow.storage import bundle, probes
from oodflow.storage.catalogue import ALBUM, Catalogue, Weights
from oodflow.storage.files import Files
from oodflow.storage.manifest import FORMAT_VERSION, Manifest, SpaceRecord
from oodflow.storage.record import Record
from oodflow.verdicts.album import Album
from oodflow.verdicts.lessons import Lessons
from oodflow.verdicts.reference import Reference
from oodflow.verdicts.statistics import Histogram

_LESSONS, _FILES = "lessons.", "files."


@dataclass
class Model:
    ensemble: Ensemble
    record: Record
    lessons: Lessons
    album: Album
    name: str | None = None
    version: int | None = None
    checkpoints: Checkpoints | None = None
    """Of the fit that made it. They are needed until it is saved."""

    @property
    def manifest(self) -> Manifest:
        return self.record.manifest

    @property
    def heat_scale(self) -> float:
        """What maps are divided by, so that few normal images pass 1 anywhere."""
        mapping = self.ensemble.mapping_spaces
        return next((space.heat_scale for space in self.manifest.spaces if space.name in mapping), 1)

    @classmethod
    @naming_memory()
    def fit(
        cls, data: Data, plan: Plan, device: str, progress: Progress = silent, checkpoints: str | None = None
    ) -> Self:
        folder = Files(checkpoints) if checkpoints else None
        ensemble, calibration, kept = pipeline.fit(data, plan, choose_device(device), progress, folder)
        preset = None if plan.spaces or plan.paper else plan.preset
        record = _record(ensemble, calibration, preset=preset, seed=plan.seed, chosen_alpha=plan.alpha)
        probes.verify(record.manifest, ensemble.read(probes.frames(ensemble.view)).values, probes.UNREPEATABLE)
        return cls(ensemble, record, Lessons(calibration.traits), calibration.album, checkpoints=kept)

    @naming_memory()
    def calibrated(self, data: Data, seed: int, progress: Progress = silent) -> Self:
        old = self.manifest
        found = pipeline.calibrate(
            self.ensemble, data, self.record.known_hashes, old.weights, bool(self.album), check_seed(seed), progress
        )
        lessons = replace(self.lessons, normal=found.traits)
        found.reference, found.intake.training = lessons.applied_to(found.reference), old.images.training
        kept = {"preset": old.preset, "chosen_alpha": old.chosen_alpha, "lessons": old.lessons}
        return type(self)(self.ensemble, _record(self.ensemble, found, seed=seed, **kept), lessons, found.album)

    @naming_memory()
    def taught(self, fine: Data | None, defects: Data | None, aim: Aim, progress: Progress = silent) -> Self:
        old = self.manifest
        before = teaching.Pupil(self.ensemble, self.record.reference, self.lessons, old.alpha())
        after, lesson = teaching.teach(before, fine, defects, aim, progress)
        lesson.based_on = f"{self.name}@{self.version}" if self.name else None
        spaces = zip(old.spaces, after.ensemble.spaces, strict=True)
        changes = _measured(after.ensemble, after.reference) | {
            "spaces": [stored.model_copy(update={"settings": space.settings}) for stored, space in spaces],
            "chosen_alpha": after.alpha if aim.alpha or aim.catch else old.chosen_alpha,
            "lessons": [*old.lessons, lesson],
        }
        record = Record(old.model_copy(update=changes), after.reference.calibration, self.record.known_hashes)
        return type(self)(after.ensemble, record, after.lessons, self.album)

    @classmethod
    def load(cls, catalogue: Catalogue, detector: str, device: str, staged: bool = False) -> Self:
        opened = catalogue.open_staged(detector) if staged else catalogue.open(detector)
        return cls.built(opened.record, catalogue.weights(opened), device, opened.name, opened.version)

    @classmethod
    def unpacked(cls, path: Path, device: str) -> Self:
        record, weights, name, version = bundle.read(path)
        return cls.built(record, weights, device, name, version)

    @classmethod
    @naming_memory()
    def built(cls, record: Record, weights: Weights, device: str, name: str | None, version: int | None) -> Self:
        """Checks that this machine reproduces the stored test scores."""
        manifest, chosen = record.manifest, choose_device(device)
        taught, pictures, spaces = _taken(weights, _LESSONS), _taken(weights, ALBUM), []
        for number, space in enumerate(manifest.spaces):
            files = {file: data.tobytes() for file, data in _taken(weights, f"{_FILES}{number}.").items()}
            spaces.append(Space(space.name, chosen, space.settings, files))
        nn.ModuleList(spaces).load_state_dict({key: torch.tensor(each) for key, each in weights.items()})
        ensemble = Ensemble(manifest.view, spaces, manifest.searches)
        probes.verify(manifest, ensemble.read(probes.frames(manifest.view)).values)
        return cls(ensemble, record, Lessons.from_arrays(taught), Album.from_arrays(pictures), name, version)

    def __reduce__(self) -> tuple[Any, ...]:
        """As what a store would keep. Networks hold handles that no other process can use, and it may have no GPU."""
        device = "cpu" if self.ensemble.space().device.type == "cpu" else "auto"
        return type(self).built, (self.record, self.weights(), device, self.name, self.version)

    def save(self, catalogue: Catalogue, name: str, promote: bool = True) -> int:
        self.version, self.name = catalogue.add(name, self.record, self.weights(), promote), name
        self.forget_checkpoints()
        return self.version

    def packed(self) -> bytes:
        """As one file that needs no hub."""
        return bundle.Bundle(self.record, self.weights(standalone=True), self.name, self.version).packed()

    def weights(self, standalone: bool = False) -> Weights:
        state = nn.ModuleList(self.ensemble.spaces).state_dict()
        weights = {key: tensor.cpu().contiguous().numpy() for key, tensor in state.items()}
        for number, space in enumerate(self.ensemble.spaces):
            files = (space.encoder.standalone_files() if standalone else space.encoder.files).items()
            weights |= {f"{_FILES}{number}.{file}": np.frombuffer(data, np.uint8) for file, data in files}
        weights |= {ALBUM + key: each for key, each in self.album.arrays().items()}
        return weights | {_LESSONS + key: np.ascontiguousarray(each) for key, each in self.lessons.arrays().items()}

    def forget_checkpoints(self) -> None:
        if self.checkpoints:
            self.checkpoints.forget()
        self.checkpoints = None


def _taken(weights: Weights, prefix: str) -> Weights:
    return {key.removeprefix(prefix): weights.pop(key) for key in list(weights) if key.startswith(prefix)}


def _record(ensemble: Ensemble, calibration: pipeline.Calibration, **chosen: Any) -> Record:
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
        images=calibration.intake,
        view=ensemble.view,
        spaces=spaces,
        searches=ensemble.searches,
        strangest=calibration.strangest,
        **_measured(ensemble, calibration.reference),
        **chosen,
    )
    return Record(manifest, calibration.reference.calibration, calibration.known_hashes)


def _measured(ensemble: Ensemble, reference: Reference) -> dict[str, Any]:
    """The fields of a manifest that every new version has afresh."""
    probed = ensemble.read(probes.frames(ensemble.view)).values
    return {
        "format_version": FORMAT_VERSION,
        "created": datetime.now(UTC),
        "signals": reference.statistics,
        "weights": reference.weights,
        "score_histogram": Histogram.of(reference.calibration_scores),
        "probes": {key: probed[key].tolist() for key in reference.statistics if key in probed},
    }
