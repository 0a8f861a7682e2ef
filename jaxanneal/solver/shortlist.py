"""The queue of Lawler's method (1972), which lists the best solutions of a problem in order."""

import bisect
import math
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Shortlist(Generic[Item]):
    """Gives out `room` items in all, cheapest first, and holds no more than it may still give."""

    def __init__(self, room: int) -> None:
        self.room = room
        self._entries: list[tuple[float, Item]] = []

    def __bool__(self) -> bool:
        return bool(self._entries)

    @property
    def least(self) -> float:
        return self._entries[0][0]

    @property
    def cutoff(self) -> float:
        """An item that costs this much or more would never be given out."""
        if len(self._entries) < self.room:
            return math.inf
        return self._entries[-1][0] if self.room else -math.inf

    def push(self, cost: float, item: Item) -> None:
        bisect.insort(self._entries, (cost, item), key=lambda entry: entry[0])
        del self._entries[self.room :]

    def pop(self) -> tuple[float, Item]:
        self.room -= 1
        return self._entries.pop(0)
