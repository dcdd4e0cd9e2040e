"""torchdiffeq, imported on first use: it brings in much of SciPy, and usual scoring never needs it."""

from typing import Any


def odeint(*arguments: Any, **options: Any) -> Any:
    import torchdiffeq

    return torchdiffeq.odeint(*arguments, **options)
