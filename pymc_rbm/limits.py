"""Sizes past which a call is refused, before it allocates or starts."""

from numbers import Integral

MAX_WEIGHTS = 200_000_000
MAX_CELLS = 4_000_000_000  # in one result
MAX_WORK = 1e17  # multiply-adds: days on a laptop


def whole_number(name: str, value: object, minimum: int = 1) -> int:
    """Return `value` as an int, or raise an error that names the argument."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}.")
    return int(value)


def refuse_past(limit: float, amount: float, unit: str, request: str) -> None:
    """Raise if `request` needs more than `limit`."""
    if amount > limit:
        needed = min(amount, 1e300)
        raise ValueError(f"{request} needs {needed:.3g} {unit}; the limit is {limit:.3g}.")
