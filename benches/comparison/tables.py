"""Results as CSV and Markdown."""

import csv
import platform
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from .batch import show_size
from .contenders import CORES
from .rounds import Row, score
from .suites import SUITES

OURS = "allhands"
Results = Mapping[str, Sequence[Row]]


def write_csv(results: Results, path: Path) -> None:
    """One line for each contender in each case."""
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        file.write("suite,transport,ranks,interface,op,bytes,contender,microseconds,speedup\n")
        for suite, rows in results.items():
            for row in rows:
                case = (suite, row.batch.transport, row.batch.ranks, row.batch.interface, *row.case)
                for name, micros in row.micros.items():
                    writer.writerow((*case, name, micros, figure(row.speedup(name), missing="")))


def summary(results: Results) -> str:
    """Each suite's mean and worst row."""
    lines = []
    for suite, rows in results.items():
        total = sum(len(batch.cases()) for batch in SUITES[suite].batches)
        start = (SUITES[suite].title, f"{len(rows)} of {total}")
        if got := score(rows, OURS):
            case = got.worst_row.case
            where = f"{case.op}, {show_size(case.size)} ({got.worst_row.batch})"
            lines.append((*start, figure(got.mean), figure(got.worst), where))
        else:
            lines.append((*start, "-", "-", "some rows were not measured"))
    return table(("Case", "Rows", "Mean", "Worst", "Worst row"), lines)


def markdown(results: Results, failures: Sequence[str], rounds: int) -> str:
    """The summary, the commands that failed, and then every row."""
    parts = [
        "# Speed-up over the fastest peer",
        f"{CORES} {platform.machine()} cores. Means are geometric. Rounds: {rounds}.",
        summary(results),
    ]
    if failures:
        parts += ["## Failed commands", "\n".join(f"    {failure}" for failure in failures)]
    header = ("Job", "Collective", "Size", "Fastest peer", "Peer, µs", f"{OURS}, µs", "Speed-up")
    for suite, rows in results.items():
        parts += [f"## {SUITES[suite].title}", table(header, details(rows))]
    return "\n\n".join(parts) + "\n"


def details(rows: Sequence[Row]) -> Iterator[tuple[str, ...]]:
    for row in rows:
        peer = row.fastest_peer() or "-"
        figures = map(figure, (row.micros.get(peer), row.micros.get(OURS), row.speedup(OURS)))
        yield (str(row.batch), row.case.op, show_size(row.case.size), peer, *figures)


def table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, ["---"] * len(header), *lines))


def figure(value: float | None, missing: str = "-") -> str:
    return missing if value is None else f"{value:.2f}"
