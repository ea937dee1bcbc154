"""Times contenders by turns, so that a slow spell of the machine does not decide a ratio."""

import math
from collections.abc import Callable
from operator import itemgetter

from timing import best

# In each further round, how far behind its side's best a contender may be and still run. A busy
# neighbour on a shared host can halve a core's speed.
MARGINS = [2, 1.4, 1.2, 1.2]

microseconds = itemgetter("microseconds")


class Race:
    """The peers are one side and tapegrad is the other. The same rule holds for both."""

    def __init__(self, peers: list[str]):
        self.peers, self.entries = peers, []
        self.cells = {peer: {} for peer in peers}

    def fastest(self, names: list[str]) -> float:
        return microseconds(best(self.cells, names) or {"microseconds": math.inf})

    def enter(self, name: str, cores: int, measure: Callable[..., dict], *first_arguments) -> None:
        self.cells.setdefault(name, {})[cores] = measure(*first_arguments)
        self.entries.append((name, cores, measure))

    def finish(self) -> dict:
        """Each contender's best figure on each number of cores."""
        for margin in MARGINS:
            for name, cores, measure in self.entries:
                cells, side = self.cells[name], self.peers if name in self.peers else [name]
                if microseconds(cells[cores]) <= margin * self.fastest(side):
                    cells[cores] = min(cells[cores], measure(), key=microseconds)
        return self.cells
