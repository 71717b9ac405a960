"""The three kinds of value, as built-in immutables, and their arithmetic.

A scalar is an integer count of thousandths, so sums never drift. Ranges are sorted inclusive
intervals that neither overlap nor touch. A set is a frozenset. An empty value is false.
"""

from collections.abc import Iterable
from typing import TypeAlias

from resources.errors import ResourceError

Ranges: TypeAlias = tuple[tuple[int, int], ...]
Value: TypeAlias = int | Ranges | frozenset[str]

MILLI = 1000

# Mesos keeps thousandths in an int64 and the bounds of a range in a uint64.
_MAX_SCALAR = 2**63 // MILLI
_MAX_BOUND = 2**64 - 1


def to_milli(amount: float) -> int:
    """Round to thousandths with halves away from zero, as Mesos does and `round` does not."""
    if isinstance(amount, bool) or not isinstance(amount, int | float):
        raise ResourceError(f"a scalar must be a number, not {type(amount).__name__}")
    if not abs(amount) <= _MAX_SCALAR:
        raise ResourceError(f"a scalar must be finite and at most {_MAX_SCALAR}")
    whole, fraction = divmod(abs(amount) * MILLI, 1)
    milli = int(whole) + (fraction >= 0.5)
    if milli and amount < 0:
        raise ResourceError(f"scalar {amount} is negative")
    return milli


def to_ranges(intervals: Iterable[tuple[int, int]]) -> Ranges:
    """Check inclusive intervals, and merge those that overlap or touch."""
    merged: list[tuple[int, int]] = []
    for begin, end in sorted(intervals):
        if not (0 <= begin <= _MAX_BOUND and 0 <= end <= _MAX_BOUND):
            raise ResourceError(f"the bounds of a range must be between 0 and {_MAX_BOUND}")
        if begin > end:
            raise ResourceError(f"range {begin}-{end} begins above its end")
        if merged and begin <= merged[-1][1] + 1:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((begin, end))
    return tuple(merged)


def add(left: Value, right: Value) -> Value:
    """The sum or union of two values of one type."""
    if isinstance(left, int) and isinstance(right, int):
        return left + right
    if isinstance(left, tuple) and isinstance(right, tuple):
        return to_ranges(left + right)
    if isinstance(left, frozenset) and isinstance(right, frozenset):
        return left | right
    raise ResourceError("values of different types cannot be added")


def subtract(left: Value, right: Value) -> Value:
    """What `left` has beyond `right`: empty exactly when `right` contains `left`."""
    if isinstance(left, int) and isinstance(right, int):
        return left - right if left > right else 0
    if isinstance(left, tuple) and isinstance(right, tuple):
        return () if left == right else _without(left, right)
    if isinstance(left, frozenset) and isinstance(right, frozenset):
        return left - right
    raise ResourceError("values of different types cannot be subtracted")


def size_milli(value: Value) -> int:
    """A scalar's amount, or the number of members of ranges or a set, in thousandths."""
    if isinstance(value, int):
        return value
    if isinstance(value, tuple):
        return MILLI * sum(end - begin + 1 for begin, end in value)
    return MILLI * len(value)


def _without(ranges: Ranges, holes: Ranges) -> Ranges:
    kept = []
    ahead = list(reversed(holes))
    for begin, end in ranges:
        while ahead and ahead[-1][0] <= end:
            hole_begin, hole_end = ahead[-1]
            if hole_begin > begin:
                kept.append((begin, hole_begin - 1))
            begin = max(begin, hole_end + 1)
            if hole_end > end:
                break  # This hole may reach into the next range too.
            ahead.pop()
        if begin <= end:
            kept.append((begin, end))
    return tuple(kept)
