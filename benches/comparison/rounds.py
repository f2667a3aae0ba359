"""Runs the contenders in interleaved rounds and keeps each one's best time."""

import math
import os
import re
import shlex
import signal
import statistics
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from . import contenders
from .batch import Batch, Case

LINE = re.compile(r"^(\w+),\d+,(\d+),([\d.]+)$", re.MULTILINE)


@dataclass
class Row:
    """Each contender's microseconds for one case."""

    batch: Batch
    case: Case
    peers: Sequence[str]
    micros: dict[str, float] = field(default_factory=dict)

    def fastest_peer(self) -> str | None:
        timed = (peer for peer in self.peers if peer in self.micros)
        return min(timed, key=self.micros.__getitem__, default=None)

    def speedup(self, name: str) -> float | None:
        """The fastest peer's time over `name`'s, if both were measured."""
        peer, own = self.fastest_peer(), self.micros.get(name)
        return self.micros[peer] / own if peer and own else None


@dataclass(frozen=True)
class Score:
    """The geometric mean of some speed-ups, and the lowest."""

    mean: float
    worst: float
    worst_row: Row


def score(rows: Sequence[Row], name: str) -> Score | None:
    """Nothing unless every row was measured, since a mean of the rest could flatter."""
    speedups = [speedup for row in rows if (speedup := row.speedup(name))]
    if not rows or len(speedups) < len(rows):
        return None
    worst = min(speedups)
    return Score(statistics.geometric_mean(speedups), worst, rows[speedups.index(worst)])


class Contest:
    """One batch, the commands that run it, and their results so far."""

    def __init__(self, batch: Batch, ours: dict[str, str]) -> None:
        peers = contenders.peers(batch)
        ours = {name: command.format(**batch.placeholders()) for name, command in ours.items()}
        self.batch = batch
        self.commands = peers | contenders.floors(batch) | ours
        self.rows = [Row(batch, case, list(peers)) for case in batch.cases()]
        self.failures: list[str] = []

    def run(self, name: str, limit: float, warn: Callable[[str], None]) -> None:
        """Gives one contender its turn, of at most `limit` seconds."""
        output, failure = execute(self.commands[name], limit)
        if failure:
            self.failures.append(f"{name} ({self.batch}) {failure}")
            warn(self.failures[-1])
        times = {Case(op, int(size)): float(micros) for op, size, micros in LINE.findall(output)}
        for row in self.rows:
            as_mpi = Case(contenders.mpi_name(self.batch, row.case.op), row.case.size)
            if taken := times.get(as_mpi, times.get(row.case)):
                row.micros[name] = min(taken, row.micros.get(name, math.inf))


def execute(command: str, limit: float) -> tuple[str, str | None]:
    """A command's output, and what went wrong if anything did."""
    try:
        child = subprocess.Popen(
            shlex.split(command),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            start_new_session=True,
        )
    except OSError as error:
        return "", f"did not start: {error}"
    try:
        output, errors = child.communicate(timeout=limit)
    except subprocess.TimeoutExpired:
        return end(child), f"took over {limit:g} s"
    except KeyboardInterrupt:
        end(child)
        raise
    last_words = " ".join(errors.split())[-300:]
    return output, f"exited with {child.returncode}: {last_words}" if child.returncode else None


def end(child: subprocess.Popen[str]) -> str:
    """Ends a launcher, giving it time to end its ranks, and returns its output."""
    os.killpg(child.pid, signal.SIGTERM)
    try:
        return child.communicate(timeout=10)[0]
    except subprocess.TimeoutExpired:
        os.killpg(child.pid, signal.SIGKILL)
        child.wait()
        return ""
