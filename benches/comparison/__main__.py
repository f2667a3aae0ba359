"""Installs the peers, builds allhands, compares them, and writes tables and charts."""

import argparse
import subprocess
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

from tqdm import tqdm

from . import charts, contenders, tables
from .batch import Batch, byte_sizes
from .rounds import Contest
from .suites import DEFAULT, SUITES

ROOT = Path(__file__).resolve().parents[2]
TARGET = ROOT / "target"


def names(text: str) -> list[str]:
    return text.split(",")


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def counts(text: str) -> list[int]:
    return [count(word) for word in names(text)]


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="benches/run",
        description=__doc__,
        epilog="suites:\n" + "\n".join(f"  {name:13}{s.title}" for name, s in SUITES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", default=list(DEFAULT), help="default: the first five")
    add("--rounds", type=count, default=5, help="turns for each contender (default: 5)")
    add("--limit", type=count, default=600, help="seconds for one turn (default: 600)")
    add("--out", type=Path, default=TARGET / "comparison", help="default: target/comparison")
    add("--ours", metavar="COMMAND", help="time this in place of allhands, as in peers/compare")
    only = parser.add_argument_group("to run part of a suite, list what to keep").add_argument
    only("--ops", type=names, help="such as bcast,allreduce_f64")
    only("--bytes", type=byte_sizes, help="such as 8,1M")
    only("--ranks", type=counts, help="such as 2,4")
    only("--transports", type=names, help="of shm,tcp,local")
    only("--interfaces", type=names, help="of async,blocking,request,buffer")
    args = parser.parse_args()

    if unknown := [name for name in args.suites if name not in SUITES]:
        parser.error(f"no suite is named {unknown[0]}: expected one of {', '.join(SUITES)}")
    batches = [batch for name in args.suites for batch in SUITES[name].batches]
    for option in ("ops", "bytes", "ranks", "transports", "interfaces"):
        offered = dict.fromkeys(value for batch in batches for value in axes(batch)[option])
        if absent := [value for value in getattr(args, option) or () if value not in offered]:
            expected = ",".join(map(str, offered))
            parser.error(f"--{option}: these suites have {expected}, but not {absent[0]}")
    return args


def axes(batch: Batch) -> dict[str, tuple[str | int, ...]]:
    """A batch's values for each option that narrows a suite."""
    return {
        "ops": batch.ops,
        "bytes": batch.sizes,
        "ranks": (batch.ranks,),
        "transports": (batch.transport,),
        "interfaces": (batch.interface,),
    }


def plan(suite: str, args: argparse.Namespace) -> list[Contest]:
    contests = []
    for batch in SUITES[suite].batches:
        kept = {
            option: [value for value in values if value in (getattr(args, option) or values)]
            for option, values in axes(batch).items()
        }
        if all(kept.values()):
            ops, sizes = tuple(map(str, kept["ops"])), tuple(map(int, kept["bytes"]))
            ours = args.ours or contenders.allhands(TARGET / "release/allhands", batch)
            contests.append(Contest(replace(batch, ops=ops, sizes=sizes), {tables.OURS: ours}))
    return contests


def prepare(*command: str | Path) -> None:
    if subprocess.run(command, cwd=ROOT, check=False).returncode:
        sys.exit(f"{command[0]} failed")


def measure(contests: list[Contest], rounds: int, limit: int) -> None:
    """Each round visits every contest, so a slow spell of the machine spoils only one of them."""
    turns = [(c, name) for _, c in product(range(rounds), contests) for name in c.commands]
    with tqdm(turns, unit="job", smoothing=0) as progress:
        for contest, name in progress:
            progress.set_description(f"{contest.batch}: {name}")
            contest.run(name, limit, lambda failure: progress.write(failure, file=sys.stderr))


def main() -> int:
    args = parse_args()
    suites = {suite: contests for suite in args.suites if (contests := plan(suite, args))}
    if not suites:
        sys.exit("no case of these suites fits all the options")
    args.out.mkdir(parents=True, exist_ok=True)
    prepare(ROOT / "benches/peers/setup")
    if not args.ours:
        prepare("cargo", "build", "--release", "--bin", "allhands", "--target-dir", TARGET)

    contests = [contest for suite in suites.values() for contest in suite]
    failures = []
    try:
        measure(contests, args.rounds, args.limit)
    except KeyboardInterrupt:
        failures.append("interrupted before the last round ended")
    failures += dict.fromkeys(failure for contest in contests for failure in contest.failures)

    results = {name: [row for c in suite for row in c.rows] for name, suite in suites.items()}
    tables.write_csv(results, args.out / "results.csv")
    (args.out / "results.md").write_text(tables.markdown(results, failures, args.rounds))
    charts.draw_all(results, args.out)
    print(f"{tables.summary(results)}\n\nEvery row and the charts are in {args.out}")
    measured = all(row.speedup(tables.OURS) for contest in contests for row in contest.rows)
    return int(bool(failures) or not measured)


if __name__ == "__main__":
    sys.exit(main())
