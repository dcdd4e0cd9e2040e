"""What scoring one image gives: the same fields in Python, over HTTP and in JSON Lines."""

from dataclasses import make_dataclass
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, Field, computed_field

Verdict = Literal["normal", "ood", "error"]


class _Fields(BaseModel):
    """A model that pandas takes for a dataclass, so that a DataFrame of results has a column for each field."""

    ndim: ClassVar[int] = 0

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        names = [*cls.model_fields, *cls.model_computed_fields]
        cls.__dataclass_fields__ = make_dataclass(cls.__name__, names).__dataclass_fields__  # type: ignore[attr-defined]


class SpaceResult(_Fields):
    log_likelihood: float = Field(description="Of the image's features under the space's flow, in nats.")
    percentile: float = Field(description="The percentage of normal images with a lower likelihood.")
    z_score: float = Field(description="Deviations from the normal images' mean likelihood.")


class Reason(_Fields):
    signal: str
    surprise: float = Field(description="-log of the share of normal images that this signal finds stranger.")
    measurement: str = Field(description="What the text quotes: a measurement such as `detail`, or the signal itself.")
    direction: Literal["lower", "higher"]
    text: str


class Region(_Fields):
    box: tuple[int, int, int, int] = Field(description="x, y, width and height, in pixels of the upright original.")
    score: float = Field(description="The heat map's peak within it.")


class Heatmap(_Fields):
    signal: str
    values: list[list[float]] = Field(
        description="Rows of cells over the whole upright image. An image that passes has no cell above 1."
    )


class Result(_Fields):
    """The outcome for one image. An unreadable one has only `filename`, `verdict` and `error`, and perhaps `time`."""

    filename: str
    time: float | None = Field(None, description="Of a video's frame, in seconds from the first.")
    ood: bool | None = Field(None, description="Whether it is flagged: by default, if `p_value` is at most alpha.")
    p_value: float | None = Field(None, description="The share of normal images that are at least as strange.")
    score: float | None = Field(None, description="Rises with strangeness, also after `p_value` has hit its floor.")
    margin: float | None = Field(None, description="The score less the threshold. It is negative for a pass.")
    spaces: dict[str, SpaceResult] | None = None
    regions: list[Region] | None = Field(
        None, description="The strongest first. Empty unless the image is flagged for something local."
    )
    reason: str | None = Field(None, description="Of a flagged image: the text of the first of its reasons.")
    kind: str | None = Field(None, description="Of a flagged image: the taught kind of defect that it is like, if any.")
    reasons: list[Reason] | None = None
    heatmap: Heatmap | None = None
    local_rank: int | None = Field(
        None,
        description="In how many directions normal images vary near this one. From a `pcf` detector's first space.",
    )
    error: str | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        """`normal`, `ood` or `error`. It is never missing, so a gate should pass only `normal`."""
        return _verdict(self.ood, self.error)

    def to_dict(self) -> dict[str, Any]:
        """The result as it travels in JSON: fields without a value are left out."""
        return with_verdict(self.model_dump(mode="json", exclude_none=True))


def with_verdict(row: dict[str, Any]) -> dict[str, Any]:
    """A result in its JSON form, with `verdict` worked out afresh. Results stored by 0.2.0 lack that field."""
    verdict = _verdict(row.get("ood"), row.get("error"))
    leading: dict[str, Any] = {field: row[field] for field in ("filename", "time") if field in row}
    leading["verdict"] = verdict
    return leading | row | leading


def _verdict(ood: bool | None, error: str | None) -> Verdict:
    if error is not None or ood is None:
        return "error"
    return "ood" if ood else "normal"
