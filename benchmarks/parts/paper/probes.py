"""What might explain the paper's headline: which autoencoder encodes, its training, its dense layer, the U-Net."""

import numpy as np
import torch
from torch import Tensor, nn

from oodflow.config import FitConfig
from oodflow.encoders import autoencoder
from oodflow.encoders.base import as_images
from oodflow.encoders.pixel_ae import THUMBNAIL
from oodflow.evaluation import charts
from oodflow.explain.image_grid import contact_sheet
from oodflow.flows.cfm import CfmDensity
from oodflow.runtimes.arithmetic import seeded
from oodflow.runtimes.batching import stacked
from oodflow.runtimes.devices import choose_device
from oodflow.runtimes.training import Stage
from parts import bench
from parts.paper import long_training
from parts.paper.study import OPPONENTS, Fitted, Study, distances

_VALIDATION = 500
_PAPER_DISTANCE = 2.67
_U_NET = {"recipe": "paper", "width": 16, "epochs": 10}
_U_NET_IMAGES, _U_NET_TESTED = 12_000, 200
_SVHN_EPOCHS = 40


def own_autoencoder(study: Study) -> dict:
    """What if each test set were encoded by the autoencoder of its own training set? No detector could do that.

    The control gives the normal test images to the other autoencoder, so that the autoencoder alone differs.
    """
    fits = {name: _wide_svhn(study) if name == "svhn" else study.fitted(name, "pixel-ae") for name in OPPONENTS}
    table = {}
    for name, other in OPPONENTS.items():
        normal, strange = (bench.framed(study.test[each]) for each in (name, other))
        codes = {
            "one_autoencoder": fits[name].encode(strange),
            "each_its_own": fits[other].encode(strange),
            "control": fits[other].encode(normal),
        }
        inside = fits[name].encode(normal)
        table[name] = {label: distances(fits[name].density, inside, each)["flow"] for label, each in codes.items()}
    return table


def _wide_svhn(study: Study) -> Fitted:
    """A fit narrows the code for so few images, but this one must be as wide as CIFAR-10's."""
    images = _thumbnails(study.training("svhn"))
    training, validation = images[_VALIDATION:], images[:_VALIDATION]
    with seeded(0, images.device):
        model, density = autoencoder.Autoencoder(3, 768).to(images.device), CfmDensity(768, 512).to(images.device)
        autoencoder.train(model, training, validation, FitConfig(epochs=_SVHN_EPOCHS), Stage(), None)
        model.requires_grad_(False)
        density.fit(model.encode(training), model.encode(validation), Stage())
    return Fitted(lambda frames: model.encode(_thumbnails([frame.overview for frame in frames])), density)


def training_length(study: Study) -> dict:
    images, normal, strange = map(_thumbnails, (study.training("cifar10"), study.test["cifar10"], study.test["svhn"]))
    folder = study.arguments.cache / "long-training"
    snapshots = long_training.train(folder, images[_VALIDATION:], images[:_VALIDATION], study.arguments.hours)
    model, rows = autoencoder.Autoencoder(3, 768).to(images.device), []
    for path in snapshots:
        row = torch.load(path, map_location=images.device)
        model.load_state_dict(row["model"])
        flow = path == snapshots[-1]  # a flow takes minutes, so the others get the Gaussian alone
        rows.append(
            {key: row[key] for key in ("epoch", "seconds", "error")} | _judge(model, images, normal, strange, flow)
        )
        bench.say("snapshot", rows[-1])
    axes = charts.new_axes()
    for key, style in (("gaussian", ".-"), ("flow", "x")):
        axes.semilogx(*np.array([(row["epoch"], row[key]) for row in rows if key in row]).T, style, label=key)
    axes.plot(500, _PAPER_DISTANCE, "*", markersize=10, label="the paper")
    axes.axhline(0, color="0.7", linewidth=1)
    study.save(charts.labelled(axes, "epochs of the autoencoder", "distance, CIFAR-10 against SVHN").figure, "length")
    return {"snapshots": rows}


def convolutional(study: Study) -> dict:
    """The same widths and code size as `pixel-ae`, with no dense layer: the code is a 16 x 16 picture."""
    sets = (study.training("fashion", 20_000), study.test["fashion"], study.test["mnist"])
    images, normal, strange = (_thumbnails(frames)[:, :1] for frames in sets)
    with seeded(0, images.device):
        model = autoencoder.Autoencoder(1, 256)
        model.encoder = nn.Sequential(nn.Conv2d(1, 32, 3, 2, 1), *_middle(), nn.Conv2d(32, 1, 3, 1, 1), nn.Flatten())
        model.expand = nn.Unflatten(1, (1, 16, 16))
        model.decoder = nn.Sequential(nn.Conv2d(1, 32, 3, 1, 1), *_middle(), nn.ConvTranspose2d(32, 1, 3, 2, 1, 1))
        autoencoder.train(
            model.to(images.device), images[_VALIDATION:], images[:_VALIDATION], FitConfig(epochs=3), Stage(), None
        )
    with torch.no_grad():
        error = float((model(normal)[1] - normal).square().mean())
    return {"error": error} | _judge(model, images, normal, strange, flow=True)


def u_net(study: Study) -> dict:
    detector = study.detector("fashion", "pixel-ae", most=_U_NET_IMAGES, **_U_NET)
    contact_sheet(detector.sample(36), 12).save(study.pictures / "u-net.png")
    space = detector.space()
    codes = (space.embeddings(bench.framed(study.test[name][:_U_NET_TESTED]), Stage()) for name in ("fashion", "mnist"))
    weights = sum(parameter.numel() for parameter in space.density.parameters())
    return distances(space.density, *codes) | {"weights": weights, "evaluations": space.density.evaluations}


def _middle() -> list[nn.Module]:
    return [nn.GELU(), *(layer for _ in range(3) for layer in (nn.Conv2d(32, 32, 3, 1, 1), nn.GELU()))]


def _thumbnails(frames: list[np.ndarray]) -> Tensor:
    return as_images(stacked(bench.framed(frames), [THUMBNAIL], choose_device("auto"))[THUMBNAIL])


def _judge(model: autoencoder.Autoencoder, images: Tensor, normal: Tensor, strange: Tensor, flow: bool) -> dict:
    with torch.no_grad():
        codes, *tested = (torch.cat([model.encode(b) for b in each.split(256)]) for each in (images, normal, strange))
    with seeded(0, codes.device):
        density = CfmDensity(codes.shape[1], 512).to(codes.device)
        if flow:
            density.fit(codes[_VALIDATION:], codes[:_VALIDATION], Stage())
            return distances(density, *tested)
    density.whitening.fit(codes[_VALIDATION:], codes[:_VALIDATION])
    return {"gaussian": distances(density, *tested)["gaussian"]}
