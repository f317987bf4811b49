"""Run benchmarks, each suite against a new `ordfit serve`. Leave the machine otherwise idle."""

import argparse
import importlib
import sys
import time
import traceback
from typing import get_args

from benchmarks.peers import Rerun
from benchmarks.session import Options, running

SUITES = (
    "ml", "mixed", "fits", "terms", "shapes", "release",
    "interfaces", "readers", "paths", "service", "kernels", "largest",
)  # fmt: skip


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)}; all by default")
    add("--only", action="append", default=[], metavar="NAME", help="run just this row; repeatable")
    add("--seeds", type=int, default=3, help="how many seeds to run each of ordfit's quicker fits with")
    add("--write", action="store_true", help="put the tables into docs/speed.md")
    add(
        "--run-peers",
        choices=get_args(Rerun),
        default="all",
        help="which peers to run (all by default); the others' figures are those kept from an earlier run",
    )
    add("--quick", dest="run_peers", action="store_const", const="none", help="the same as --run-peers none")
    add("--peers-only", action="store_true", help="run the peers and keep their answers, without ordfit")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()!r}")
    if arguments.write and (arguments.only or arguments.peers_only):
        parser.error("--write needs whole tables, so it goes with neither --only nor --peers-only")
    return arguments


def run_peers(name: str, options: Options) -> None:
    for workload in options.among(getattr(importlib.import_module(f"benchmarks.{name}"), "WORKLOADS", ())):
        answers = workload.answers(workload.data(), options.rerun)
        print(f"[{name}] {workload.name}: kept {', '.join(answers) or 'nothing'}", flush=True)


def run_suite(name: str, options: Options) -> list[str]:
    """Returns the names of the rows that failed."""
    started = time.perf_counter()
    with running() as session:
        tables = importlib.import_module(f"benchmarks.{name}").run(session, options)
        for table in (each for each in tables if each.rows):
            print(f"\n{table.markdown()}", flush=True)
            if options.write:
                table.write()
    print(f"The suite {name} took {time.perf_counter() - started:.0f} s.\n", flush=True)
    return [f"{name}: {row}" for table in tables for row in table.failures]


def main() -> None:
    arguments, failures = parse(), []
    seeds = list(range(1, arguments.seeds + 1))
    options = Options(seeds, arguments.run_peers, arguments.only, arguments.write)
    for name in arguments.suites or SUITES:
        try:
            if arguments.peers_only:
                run_peers(name, options)
            else:
                failures += run_suite(name, options)
        except Exception:
            traceback.print_exc()
            failures.append(name)
    if failures:
        sys.exit(f"Failed: {'; '.join(failures)}")


main()
