"""Times collectives on every peer, and on your commands, in interleaved rounds.

Each --ours command is given the placeholders {ranks}, {transport}, {ops} (comma-separated) and
{bytes} (space-separated) and prints "op,ranks,bytes,microseconds" lines. Run ./setup first.
"""

import argparse
import sys

from .batch import Batch, byte_sizes
from .rounds import Contest, Row, score


def named_command(text: str) -> tuple[str, str]:
    name, command = text.split("=", 1)
    return name, command


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="compare", description=__doc__)
    add = parser.add_argument
    add("--transport", choices=["shm", "tcp"], default="shm")
    add("--ranks", type=int, default=2)
    add("--ops", default="allreduce")
    add("--bytes", type=byte_sizes, default="8,1K,64K,1M,16M")
    add("--rounds", type=int, default=5)
    add("--limit", type=float, default=120, help="seconds for one command")
    add("--ours", type=named_command, action="append", default=[], metavar="NAME=COMMAND")
    add("--mean", type=float, default=0, help="fail under this geometric mean speed-up")
    add("--worst", type=float, default=0, help="fail under this speed-up in any row")
    return parser.parse_args()


def cell(row: Row, name: str) -> str:
    if name not in row.micros:
        return "-"
    speedup = None if name in row.peers else row.speedup(name)
    return f"{row.micros[name]:.2f}" + (f" ({speedup:.2f}x)" if speedup else "")


def main() -> int:
    args = parse_args()
    ours = dict(args.ours)
    contest = Contest(
        Batch(args.transport, args.ranks, tuple(args.ops.split(",")), args.bytes), ours
    )
    for _ in range(args.rounds):
        for name in contest.commands:
            contest.run(name, args.limit, lambda failure: print(failure, file=sys.stderr))

    print(f"{args.transport}, {args.ranks} ranks:", end=" ")
    print("microseconds in the best round (speed-up over the fastest peer)")
    print(f"{'':30}" + "".join(f"{name:>18}" for name in contest.commands))
    for row in contest.rows:
        cells = "".join(f"{cell(row, name):>18}" for name in contest.commands)
        print(f"{row.case.op:20}{row.case.size:>10}{cells}")

    short = not all(row.micros for row in contest.rows)
    for name in ours:
        got = score(contest.rows, name)
        verdict = f"mean {got.mean:.2f}x, worst {got.worst:.2f}x" if got else "rows are missing"
        print(f"{name}: {verdict}")
        short |= not got or got.mean < args.mean or got.worst < args.worst
    return int(short)


if __name__ == "__main__":
    sys.exit(main())
