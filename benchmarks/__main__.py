"""Run benchmarks against a new `ordfit serve`. Leave the machine otherwise idle."""

import argparse
import importlib

from benchmarks.session import Options, running

SUITES = ("fits", "ml", "mixed", "survey", "kernels", "shapes", "service", "paths")

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)}; all by default")
parser.add_argument("--quick", action="store_true", help="time ordfit alone, by phase, with no peers")
parser.add_argument(
    "--only", action="append", default=[], metavar="NAME", help="run just this row; repeatable"
)
parser.add_argument("--seeds", type=int, default=3, help="how many seeds to run each fit with")
parser.add_argument("--write", action="store_true", help="put the tables into docs/speed.md")
arguments = parser.parse_args()
if unknown := set(arguments.suites) - set(SUITES):
    parser.error(f"there is no suite {unknown.pop()!r}")

options = Options(list(range(1, arguments.seeds + 1)), arguments.quick, arguments.only)
for suite in arguments.suites or SUITES:
    with running() as session:
        table = importlib.import_module(f"benchmarks.{suite}").run(session, options)
    if arguments.write and not options.only:
        table.write()
    print()
