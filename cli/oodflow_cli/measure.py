"""`oodflow measure`: the paper's measurements of one feature space. Each prints one JSON object."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Option, Typer

from oodflow.errors import InputError
from oodflow.extras import import_extra
from oodflow_cli import options
from oodflow_cli.terminal import note, showing_progress, writing_bytes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from oodflow.inputs.frames import Frame
    from oodflow.inputs.view import View
    from oodflow.scoring.spaces import Space

app = Typer(help="The flow-matching paper's measurements.", rich_markup_mode=None)

_LEAST_IMAGES = 4
_Normal = Annotated[list[str], Option("--in", metavar="DATA...", help="Normal images.")]
_Strange = Annotated[list[str], Option("--out", metavar="DATA...", help="Other sets, each taken apart.")]
_Space = Annotated[str | None, Option(help="One of the detector's. [default: its first]")]
_Count = Annotated[int, Option(min=_LEAST_IMAGES, max=50_000, help="The most images drawn from each set.")]
_Plot = Annotated[Path | None, Option(metavar="FILE.png", help="Also draw a plot here.")]


class _Draw(NamedTuple):
    """Which images are taken from each set."""

    most: int
    seed: int
    start: float | None
    end: float | None


@app.callback()
def _require_the_extra() -> None:
    for module in ("oodflow.evaluation.charts", "oodflow.research.lda"):
        import_extra(module, "research")


@app.command(cls=options.Lists)
def likelihoods(
    detector: options.DetectorArgument,
    normal: _Normal,
    strange: _Strange,
    space: _Space = None,
    count: _Count = 1000,
    plot: _Plot = None,
    start: options.StartOption = None,
    end: options.EndOption = None,
    seed: options.DrawOption = 0,
    store: options.StoreOption = None,
    device: options.DeviceOption = "auto",
) -> None:
    """Histograms of raw log-likelihoods, and their signed Bhattacharyya distances."""
    loaded = options.load(detector, store, device)
    sets = _sets(normal, strange, loaded.view, _Draw(count, seed, start, end))
    _compare(loaded.space(space), sets, plot)


@app.command(cls=options.Lists)
def shuffle(
    detector: options.DetectorArgument,
    data: options.DataArgument,
    space: _Space = None,
    count: _Count = 1000,
    plot: _Plot = None,
    start: options.StartOption = None,
    end: options.EndOption = None,
    seed: options.DrawOption = 0,
    store: options.StoreOption = None,
    device: options.DeviceOption = "auto",
) -> None:
    """The same for normal images against copies with their patches shuffled."""
    from oodflow.research.likelihoods import shuffled_sets

    loaded = options.load(detector, store, device)
    frames = _frames(data, loaded.view, _Draw(count, seed, start, end))
    _compare(loaded.space(space), {"whole": frames} | shuffled_sets(frames, seed), plot)


@app.command(cls=options.Lists)
def lda(
    detector: options.DetectorArgument,
    normal: _Normal,
    strange: _Strange,
    space: _Space = None,
    count: _Count = 1000,
    plot: _Plot = None,
    start: options.StartOption = None,
    end: options.EndOption = None,
    seed: options.DrawOption = 0,
    store: options.StoreOption = None,
    device: options.DeviceOption = "auto",
) -> None:
    """How well LDA tells the sets' features apart, and the share of the flow's samples that it calls normal."""
    from oodflow.evaluation.charts import scatter
    from oodflow.research.lda import SetClassifier
    from oodflow.runtimes.training import Stage

    loaded = options.load(detector, store, device)
    sets = _sets(normal, strange, loaded.view, _Draw(count, seed, start, end))
    chosen = loaded.space(space)
    with _plotting(plot) as axes, showing_progress() as progress:
        features = {name: chosen.embeddings(each, Stage(name, progress)).cpu().numpy() for name, each in sets.items()}
        classifier = SetClassifier(features)
        sampled = chosen.sample_embeddings(count, seed, Stage("sampling", progress)).cpu().numpy()
        scatter(axes, classifier.projections(samples=sampled), "discriminant")
    share = classifier.share(next(iter(sets)), sampled)
    print(json.dumps({"space": chosen.name, "accuracy": classifier.accuracy, "sample_accuracy": share}))


@app.command(cls=options.Lists)
def frechet(
    detector: options.DetectorArgument,
    data: options.DataArgument,
    count: _Count = 1000,
    start: options.StartOption = None,
    end: options.EndOption = None,
    seed: options.DrawOption = 0,
    store: options.StoreOption = None,
    device: options.DeviceOption = "auto",
) -> None:
    """The Fréchet distance from normal images to as many samples. Compare it only at equal counts."""
    from oodflow.inputs.frames import Frame
    from oodflow.research.frechet import Embedder, frechet_distance
    from oodflow.runtimes.training import Stage
    from oodflow.scoring.spaces import sample_images

    loaded = options.load(detector, store, device)
    frames = _frames(data, loaded.view, _Draw(count, seed, start, end))
    with showing_progress() as progress:
        spaces = [loaded.space(name) for name in loaded.spaces]
        samples = list(map(Frame.of, sample_images(spaces, len(frames), seed, Stage("sampling", progress))))
        embed = Embedder(loaded.executor.device)
        distance = frechet_distance(*(embed(each, Stage(embed.name, progress)) for each in (frames, samples)))
    print(json.dumps({"features": embed.name, "count": len(frames), "frechet_distance": distance}))


def _compare(space: "Space", sets: dict[str, list["Frame"]], plot: Path | None) -> None:
    """The first set is the normal one."""
    from oodflow.evaluation.charts import histograms
    from oodflow.runtimes.training import Stage
    from oodflow.scoring.separation import signed_bhattacharyya

    with _plotting(plot) as axes, showing_progress() as progress:
        found = [(name, space.log_likelihoods(frames, Stage(name, progress))) for name, frames in sets.items()]
        histograms(axes, found, "log-likelihood, nats")
    figures = {
        name: {"count": len(each), "mean": each.mean(), "signed_bhattacharyya": signed_bhattacharyya(found[0][1], each)}
        for name, each in found
    }
    print(json.dumps({"space": space.name, "sets": figures}))


def _sets(normal: list[str], strange: list[str], view: "View", wanted: _Draw) -> dict[str, list["Frame"]]:
    paths = {f"in: {', '.join(normal)}": normal} | {f"out: {path}": [path] for path in strange}
    return {name: _frames(each, view, wanted) for name, each in paths.items()}


def _frames(paths: list[str], view: "View", wanted: _Draw) -> list["Frame"]:
    from oodflow.fitting.sample import draw
    from oodflow.fitting.variants import read_again
    from oodflow.inputs.spool import Spool

    with Spool() as spool, showing_progress() as progress:
        data = options.open_data(paths, start=wanted.start, end=wanted.end)
        examples, intake = draw(data, view, wanted.seed, progress, spool, most=wanted.most, all_normal=False)
        frames = read_again(examples, view)
    for error in intake.errors:
        note(f"Left out {error}")
    if len(examples) < _LEAST_IMAGES:
        raise InputError(f"{', '.join(paths)} has {len(examples)} different images: a set needs {_LEAST_IMAGES}")
    return frames


@contextmanager
def _plotting(path: Path | None) -> Iterator["Axes"]:
    from oodflow.evaluation.charts import new_axes

    axes = new_axes()
    if path is None:
        yield axes
        return
    with writing_bytes(path, ".png") as file:
        yield axes
        axes.figure.savefig(file, format="png", dpi=150)  # type: ignore[union-attr]
