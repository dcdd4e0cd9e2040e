"""The flow-matching paper's tables and figures, rebuilt. docs/paper.md has the results.

Parts:
  pixels, pixel-ae, efficientnet, perceptual-ae
                    tables 3 and 4: signed Bhattacharyya distances by raw likelihood, with the Gaussian as a control
  lda               table 2
  shuffle           likelihoods of images with their patches shuffled
  samples           table 5, and a grid of samples
  own-autoencoder   the distances if each set were encoded by its own autoencoder
  convolutional     Fashion-MNIST through an autoencoder with no dense layer
  u-net             a narrow U-Net under the paper's recipe
  training-length   the distance for CIFAR-10 against SVHN, as the autoencoder trains for --hours

All of it takes about six hours on a CPU. --quick runs pixels, pixel-ae and shuffle for Fashion-MNIST alone.
It needs: pip install '.[research,timm]'
"""

from functools import partial
from pathlib import Path

from parts import bench
from parts.paper import probes, tables
from parts.paper.study import Study

PARTS = {
    **{space: partial(tables.likelihoods, space=space) for space in tables.SPACES},
    "lda": tables.lda,
    "shuffle": tables.shuffle,
    "samples": tables.samples,
    "own-autoencoder": probes.own_autoencoder,
    "convolutional": probes.convolutional,
    "u-net": probes.u_net,
    "training-length": probes.training_length,
}


def main() -> None:
    options = bench.parser(__doc__)
    options.add_argument("--part", action="append", choices=PARTS, help="may be repeated; the default is all")
    options.add_argument("--recipe", choices=("fast", "paper"), default="fast", help="paper needs a GPU")
    options.add_argument("--samples", type=int, default=1000, help="for each FID, at most 1,000")
    options.add_argument("--hours", type=float, default=2)
    options.add_argument("--cache", type=Path, default=bench.CACHE)
    options.add_argument("--pictures", type=Path, help="the default is the cache")
    arguments = options.parse_args()
    study, figures = Study(arguments), {}
    for part in arguments.part or (("pixels", "pixel-ae", "shuffle") if arguments.quick else PARTS):
        figures[part] = PARTS[part](study)
        bench.say(part, figures[part])
    bench.finish(figures)


if __name__ == "__main__":
    main()
