"""`make example`: draw a synthetic part, fit a detector on good ones, and open a scratched one with its box."""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import typer
from PIL import Image, ImageDraw

from oodflow import Detector, Result, Store

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.flanges import flange

NAME = "example"


def draw_parts(folder: Path, count: int) -> None:
    """Write `count` good parts to fit on, and a good and a scratched one that the fit does not see."""
    files = [folder / "good" / f"{number:03}.jpg" for number in range(count)]
    files += [folder / "new" / "good.jpg", folder / "new" / "scratched.jpg"]

    def draw(seed: int, file: Path) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        flange(seed, scratched=file.stem == "scratched").save(file, quality=92)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(draw, [*range(2, count + 2), 0, 1], files))


def draw_boxes(result: Result, file: Path) -> None:
    image = Image.open(result.filename)
    for region in result.regions or []:
        x, y, width, height = region.box
        ImageDraw.Draw(image).rectangle((x, y, x + width, y + height), outline="red", width=3)
    image.save(file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("examples/flange"), help="where the pictures go")
    parser.add_argument("--count", type=int, default=60, help="the number of good parts")
    options = parser.parse_args()

    print(f"Drawing {options.count} good steel flanges into {options.folder / 'good'}.", flush=True)
    draw_parts(options.folder, options.count)

    print("Fitting a detector on them. The first fit downloads a pretrained network.", flush=True)
    detector = Detector.fit(options.folder / "good", preset="fast", pictures=True)
    version = Store().save(detector, NAME)

    good, scratched = detector.score(options.folder / "new")
    for result in (good, scratched):
        boxes = [region.box for region in result.regions or []]
        print(f"{result.filename}: {result.verdict}, p-value {result.p_value:.3f}, boxes {boxes}")

    boxed = options.folder / "boxed.png"
    draw_boxes(scratched, boxed)
    print(f"Opening {boxed}. The detector is stored as {NAME}@{version}: try it on the page that `make run` serves.")
    typer.launch(str(boxed))


if __name__ == "__main__":
    main()
