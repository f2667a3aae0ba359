"""What is timed: collectives and sizes, grouped by the job that runs them."""

import re
from dataclasses import dataclass
from typing import NamedTuple

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
UNITS = {"G": GIB, "M": MIB, "K": KIB, "": 1}


class Case(NamedTuple):
    """One row of a comparison."""

    op: str
    size: int


@dataclass(frozen=True)
class Batch:
    """The cases that each contender times in one job."""

    transport: str
    ranks: int
    ops: tuple[str, ...]
    sizes: tuple[int, ...]
    interface: str = "async"

    def cases(self) -> list[Case]:
        """Every op at every size, except that a barrier has only size 0."""
        return [
            Case(op, size) for op in self.ops for size in ((0,) if "barrier" in op else self.sizes)
        ]

    def placeholders(self) -> dict[str, str]:
        """The values that a command's template can name."""
        return {
            "transport": self.transport,
            "ranks": str(self.ranks),
            "ops": ",".join(self.ops),
            "bytes": " ".join(map(str, self.sizes)),
            "interface": self.interface,
        }

    def __str__(self) -> str:
        return f"{self.transport}, {self.ranks} ranks, {self.interface}"


def byte_sizes(text: str) -> tuple[int, ...]:
    """Reads a list such as "8,64K,1M"."""
    sizes = []
    for word in text.upper().split(","):
        match = re.fullmatch(r"(\d+)([KMG]?)", word.strip())
        if not match:
            raise ValueError(word)
        sizes.append(int(match[1]) * UNITS[match[2]])
    return tuple(sizes)


def show_size(size: int) -> str:
    """A size in the largest unit that divides it."""
    unit = next(unit for unit, scale in UNITS.items() if size % scale == 0) if size else ""
    return f"{size // UNITS[unit]} {unit}iB" if unit else f"{size} B"
