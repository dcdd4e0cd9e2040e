"""Storing a new version, and telling the user what went into it."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from oodflow.fitting.summary import DatasetSummary, Lesson, StrangeFile
from oodflow_cli.terminal import note

if TYPE_CHECKING:
    from oodflow.detector import Detector
    from oodflow.inputs.view import View
    from oodflow.store import Store


class Facts(NamedTuple):
    """Of a version, here or on a server."""

    images: DatasetSummary
    view: "View"
    strangest: list[StrangeFile]
    lessons: list[Lesson]
    alpha: float
    false_alarm_interval: tuple[float, float]

    @classmethod
    def described(cls, sent: dict[str, Any]) -> "Facts":
        from oodflow.inputs.view import View

        return cls(
            DatasetSummary(**sent["images"]),
            View(size=sent["image_size"], roi=sent["roi"], resolution=sent["resolution"], window=sent["window"]),
            [StrangeFile(**each) for each in sent["strangest"]],
            [Lesson(**each) for each in sent["lessons"]],
            sent["alpha"],
            sent["false_alarm_interval"],
        )


Notes = Iterator[str]
Telling = Callable[[Facts], Notes]


def writable(url: str | None) -> "Store":
    """Found out now, and not after the work."""
    from oodflow.store import Store

    store = Store(url)
    store.check_writable()
    store.sweep()
    return store


def save(store: "Store", model: "Detector", name: str, promote: bool, notes: Telling) -> None:
    version, own = store.save(model, name, promote=promote), model.manifest
    facts = Facts(own.images, own.view, own.strangest, own.lessons, own.alpha(), own.false_alarm_interval)
    tell(name, version, store.current(name), notes(facts))


def tell(name: str, version: int, current: int | None, notes: Notes) -> None:
    for line in notes:
        note(line)
    if current != version:
        note(f"To put it to use: oodflow promote {name}@{version}")
    print(f"{name}@{version}")


def fit_notes(facts: Facts) -> Notes:
    images = facts.images
    uses = {"for training": images.training, "for validation": images.validation}
    if images.folds:
        return _image_notes(facts, {"for training and calibration in turn": images.calibration})
    return _image_notes(facts, uses | {"for calibration": images.calibration})


def calibration_notes(facts: Facts) -> Notes:
    images = facts.images
    return _image_notes(facts, {"for validation": images.validation, "for calibration": images.calibration})


def lesson_notes(facts: Facts) -> Notes:
    lesson = facts.lessons[-1]
    for what, count, verb in (("fine images", lesson.fine, "flagged"), ("defects", lesson.defect, "caught")):
        if count.files:
            yield f"Of {len(count.files)} {what}: {count.flagged_before} {verb} before, {count.flagged_after} now."
    if lesson.expected_catch is not None:
        yield f"Expect about {lesson.expected_catch:.0%} of such defects to be caught: each was tried without itself."
    if lesson.alpha != lesson.alpha_before:
        yield f"The default alpha, the rate of false alarms, goes from {lesson.alpha_before:g} to {lesson.alpha:g}."
    yield _promise(facts)
    if lesson.based_on:
        yield f"This version was made from {lesson.based_on}, which is unchanged."


def import_notes(facts: Facts) -> Notes:
    yield _promise(facts)


def _image_notes(facts: Facts, uses: dict[str, int]) -> Notes:
    from oodflow.scoring.conformal import USUAL_ALPHA, calibration_needed, smallest_alpha

    images = facts.images
    counts = ", ".join(f"{count} {what}" for what, count in (uses | images.left_out()).items() if count)
    yield f"Of {images.given} images: {counts}."
    yield from (f"  {error}" for error in images.errors)
    yield from (f"  {copy}: a copy of {kept}" for copy, kept in images.copies)
    if images.skipped:
        yield f"It also passed over {images.skipped} files that are not images; --list-skipped names them."
    if window := facts.view.window:
        yield f"It sees the levels from {window.low:.6g} to {window.high:.6g} as black to white; --window changes that."
    if images.independent:
        yield f"Neighbouring frames are alike, so these are worth about {images.independent} different images."
    if (view := facts.view).resolution:
        width, height = view.region_size
        yield (
            f"It searches {width} x {height} pixels at a resolution of {view.resolution}, "
            f"and can hope to see flaws from about {view.smallest_flaw} pixels across."
        )
    yield _promise(facts)
    if (least := smallest_alpha(images.calibration)) > USUAL_ALPHA:
        yield (
            f"The smallest alpha that these images allow is {least:g}; "
            f"{calibration_needed(USUAL_ALPHA)} for calibration reach {USUAL_ALPHA}."
        )
    if images.suspects:
        yield "These may be defective, so what is strange in them was not taken as normal:"
        yield from (f"  {name}" for name in images.suspects)
    yield "The strangest that it was given; remove any that are not normal, and run this again:"
    yield from (f"  {file.score:8.1f}  {file.filename}" for file in facts.strangest)
    yield from (f"Warning: {warning}" for warning in images.warnings)


def _promise(facts: Facts) -> str:
    low, high = facts.false_alarm_interval
    return f"At alpha {facts.alpha:g}, expect {low:.2%} to {high:.2%} of normal images to be flagged."
