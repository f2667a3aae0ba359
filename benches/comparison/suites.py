"""The named comparisons."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from .batch import GIB, KIB, MIB, Batch

REDUCTIONS = ("allreduce", "reduce", "reduce_scatter", "reduce_scatterv", "scan", "exscan")
MOVES = ("gather", "scatter", "allgather", "alltoall")
COLLECTIVES = (*REDUCTIONS, "barrier", "bcast", *(op + v for op in MOVES for v in ("", "v")))
OTHERS = tuple(op for op in COLLECTIVES if op != "allreduce")
NONBLOCKING = ("barrier", "bcast", "allreduce", "allgather")
ELEMENTS = ("f64", "i32", "bf16", "user")

TRANSPORTS = ("shm", "tcp", "local")
INTERFACES = {
    "async": COLLECTIVES,
    "blocking": COLLECTIVES,
    "request": NONBLOCKING,
    "buffer": ("allreduce",),
}

SIZES = (8, KIB, 64 * KIB, MIB, 16 * MIB)
ODD_SIZES = (24, 3000, 100_008, 5_000_008)
ALL_SIZES = tuple(sorted((*SIZES, *ODD_SIZES, 32 * MIB, 256 * MIB)))

# The matrix leaves out cases whose buffers, over all ranks, would exceed this.
MEMORY = 4 * GIB


@dataclass(frozen=True)
class Suite:
    title: str
    batches: Sequence[Batch]


def typed(op: str) -> tuple[str, ...]:
    """A reduction on each element type other than f32."""
    return tuple(f"{op}_{element}" for element in ELEMENTS if op in REDUCTIONS)


def everything(transport: str, rank_counts: Sequence[int]) -> Iterator[Batch]:
    """Allreduce up to 16 MiB, and the rest, which mostly move a block per rank, up to 1 MiB."""
    for ranks in rank_counts:
        yield Batch(transport, ranks, ("allreduce",), SIZES)
        yield Batch(transport, ranks, OTHERS, SIZES[:-1])


def matrix() -> Iterator[Batch]:
    for transport, ranks, interface in product(TRANSPORTS, (2, 3, 4, 8), INTERFACES):
        for op in INTERFACES[interface]:
            blocks = ranks if any(move in op for move in MOVES) else 1
            sizes = tuple(size for size in ALL_SIZES if 2 * blocks * size * ranks <= MEMORY)
            yield Batch(transport, ranks, (op, *typed(op)), sizes, interface)


def two_ranks(
    title: str, ops: tuple[str, ...], sizes: tuple[int, ...] = SIZES, interface: str = "async"
) -> Suite:
    return Suite(f"shm, 2 ranks, {title}", [Batch("shm", 2, ops, sizes, interface)])


DEFAULT = {
    "allreduce": two_ranks("allreduce", ("allreduce",)),
    "buffers": two_ranks("allreduce on Buffers, from 64 KiB", ("allreduce",), SIZES[2:], "buffer"),
    "collectives": two_ranks("all other collectives", OTHERS),
    "crowded": Suite("shm, 3 to 8 ranks", list(everything("shm", (3, 4, 8)))),
    "tcp": Suite("TCP loopback, 2 and 4 ranks", list(everything("tcp", (2, 4)))),
}
SUITES = DEFAULT | {
    "blocking": two_ranks("blocking calls", NONBLOCKING, interface="blocking"),
    "requests": two_ranks("requests against nonblocking MPI", NONBLOCKING, interface="request"),
    "elements": two_ranks("allreduce on other elements", typed("allreduce")),
    "sizes": two_ranks("allreduce at odd and huge sizes", ("allreduce",), ALL_SIZES),
    "matrix": Suite("every collective, interface, link and size", list(matrix())),
}
