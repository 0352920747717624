"""The order of a field's values, and which are within its tolerance, kept as digests."""

from bisect import bisect_left
from collections.abc import Collection, Mapping, Sequence

from cowitness.common.errors import Refused


class Scale:
    """One field's values in order. Adding one never changes which earlier ones are near."""

    def __init__(self, first: str) -> None:
        self.order = [first]
        """The distinct values' digests, the least first."""
        self.place = {first: 0}
        self.reach = [1]
        """For each place, the first one above it that is not near it."""

    def insert(self, digest: str, first: int, place: int, stop: int) -> None:
        """The value goes in at `place`, and is near those from `first` up to `stop`."""
        below, above = self.reach[:place], self.reach[place:]
        reach = [*below[:first], *(r + 1 for r in below[first:]), stop + 1, *(r + 1 for r in above)]
        # Whatever lies between two values that are near is near both.
        fits = first <= place <= stop <= len(self.order) and reach == sorted(reach)
        if not fits or not all(
            r <= place if at < first else r >= place for at, r in enumerate(below)
        ):
            raise Refused("wrong-placement", "No values can lie as the placement says.")
        self.order.insert(place, digest)
        self.reach, self.place = reach, {each: at for at, each in enumerate(self.order)}

    def keeping(self, digests: Collection[str]) -> "Scale | None":
        """A scale of only those values, if it has any of them."""
        places = [at for at, each in enumerate(self.order) if each in digests]
        if not places:
            return None
        kept = Scale(self.order[places[0]])
        kept.order = [self.order[at] for at in places]
        kept.place = {each: at for at, each in enumerate(kept.order)}
        kept.reach = [bisect_left(places, self.reach[at]) for at in places]
        return kept

    def near(self, a: str, b: str) -> bool:
        low, high = sorted((self.place[a], self.place[b]))
        return high < self.reach[low]


def near(scale: Scale | None, a: str, b: str) -> bool:
    """A field with no scale has no tolerance. A value from before the scale is near no other."""
    if a == b or scale is None:
        return a == b
    return a in scale.place and b in scale.place and scale.near(a, b)


def agreed(scale: Scale | None, digests: Collection[str]) -> str | None:
    """Their lower median, if they are all near one another."""
    ordered = in_order(scale, digests)
    return ordered[(len(ordered) - 1) // 2] if near(scale, ordered[0], ordered[-1]) else None


def in_order(scale: Scale | None, digests: Collection[str]) -> list[str]:
    return sorted(digests, key=scale.place.__getitem__) if scale else sorted(digests)


def spans(scale: Scale | None, ordered: Sequence[str]) -> list[range]:
    """For each of these distinct values, the run from it of those that are near it."""
    if scale is None:
        return [range(at, at + 1) for at in range(len(ordered))]
    places = [scale.place[digest] for digest in ordered]
    return [range(at, bisect_left(places, scale.reach[place])) for at, place in enumerate(places)]


def camps(runs: Sequence[range]) -> list[range]:
    """The runs that lie within no other."""
    return [run for at, run in enumerate(runs) if not at or run.stop > runs[at - 1].stop]


def lower_median(ordered: Sequence[str], weights: Mapping[str, int]) -> str:
    left = sum(weights[digest] for digest in ordered)
    for digest in ordered:
        if (left := left - 2 * weights[digest]) <= 0:
            break
    return digest
