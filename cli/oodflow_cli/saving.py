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
    version = store.save(model, name, promote=promote)
    own = model.manifest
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
    check = lesson.held_out
    if check:
        yield (
            f"Of {check.defects} known defects, each tried without having been learned, at alpha {check.alpha:g}: "
            f"{check.caught_before} caught before, {check.caught_after} now "
            f"(AUROC {check.auroc_before:.3f} before, {check.auroc_after:.3f} now)."
        )
    for what, count, verb in (("fine images", lesson.fine, "flagged"), ("defects", lesson.defect, "caught")):
        if count.files:
            yield f"Of {len(count.files)} {what}: {count.flagged_before} {verb} before, {count.flagged_after} now."
    if lesson.masks:
        yield f"Masks marked {lesson.masks} of the {len(lesson.defect.files)} defects."
    if lesson.other_day:
        yield (
            "The known defects all differ from the normal images in light, colour or fine detail. Since that may come "
            "from another day's conditions, only their patches were learned, and not the whole image."
        )
    if lesson.kinds:
        yield f"Kinds of defect: {', '.join(f'{kind} ({count})' for kind, count in lesson.kinds.items())}."
    if lesson.alpha != lesson.alpha_before:
        yield f"The default alpha, the rate of false alarms, goes from {lesson.alpha_before:g} to {lesson.alpha:g}."
    if lesson.min_size:
        yield f"An image passes if all its boxes are smaller than {lesson.min_size} pixels."
    yield _promise(facts)
    if lesson.based_on:
        yield f"This version was made from {lesson.based_on}, which is unchanged."
    if lesson.objection:
        yield f"This version is saved, but is not made current. {lesson.objection}"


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
    if images.products:
        yield f"It found {len(images.products)} products or views, and judges each against its own kind:"
        yield from (f"  {each.count} images, such as {', '.join(each.examples)}" for each in images.products)
    window = facts.view.window
    if window:
        yield f"It sees the levels from {window.low:.6g} to {window.high:.6g} as black to white; --window changes that."
    if images.independent:
        yield f"Neighbouring frames are alike, so these are worth about {images.independent} different images."
    view = facts.view
    if view.resolution:
        width, height = view.region_size
        yield (
            f"It searches {width} x {height} pixels at a resolution of {view.resolution}, "
            f"and can hope to see flaws from about {view.smallest_flaw} pixels across."
        )
    if images.planted:
        caught = (f"{each.caught} of {each.planted} that are {each.width} pixels wide" for each in images.planted)
        yield f"Of spots that it planted on held-out images, it caught {', '.join(caught)}."
    yield _promise(facts)
    yield from _threshold_notes(images, facts.alpha)
    least = smallest_alpha(images.calibration)
    if least > USUAL_ALPHA:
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


def _threshold_notes(images: DatasetSummary, alpha: float) -> Notes:
    from oodflow.scoring.conformal import flagged_ranks

    if images.capped:
        yield "These lie beyond the spread of the others, so they do not set the threshold, and their like is flagged:"
        yield from (f"  {name}" for name in images.capped)
    rank = flagged_ranks(alpha, images.calibration)
    if rank <= len(images.highest):
        setter = images.highest[rank - 1]
        cause = "the spread of the others" if setter.filename in images.capped else setter.filename
        yield f"The threshold is {setter.score:.1f}. It is set by {cause}."


def _promise(facts: Facts) -> str:
    threshold = facts.lessons[-1].threshold if facts.lessons and facts.false_alarm_interval[1] == 1 else None
    if threshold is not None:
        return f"Scores above {threshold:g} are flagged. With your own threshold, no false-alarm rate is promised."
    low, high = facts.false_alarm_interval
    return f"At alpha {facts.alpha:g}, expect {low:.2%} to {high:.2%} of normal images to be flagged."
