"""Which spaces search an image together. Part of the stored format, and free of torch."""

from pydantic import BaseModel

from oodflow.signals import kinds


class Search(BaseModel):
    spaces: list[str]
    says: list[float]
    """Of each space's map."""
    rim: float = 0.85
    """What the outermost cells count for. A network sees padding there, and is less steady."""
    most_cells: int | None = 6
    """The signal averages the worst 1% of cells, but of no more than this, or a large image would drown a flaw."""

    @property
    def key(self) -> str:
        return kinds.key_of("+".join(self.spaces), kinds.PATCHES)
