"""Fits random small models through a running service, and tallies how the answers compare with independent
ones. It fails if any is wrong and reported as converged, or wrongly refused.
"""

import argparse
import sys
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.random_models import maximum, posterior
from tests.random_models.verdicts import Outcome
from tests.support.service import client, serve

CHECKS = {
    "maximum": maximum.check,
    "posterior": posterior.check,
    "auto": partial(posterior.check, algorithm="auto"),
}
"""Each takes an HTTP client and a seed, and returns the model that it fitted and a Verdict."""


def run(http, name, seeds):
    """Prints each fault and the tally. Returns the number of faults."""
    tally, faults = Counter(), 0
    for seed in seeds:
        model, verdict = CHECKS[name](http, seed)
        tally[verdict.outcome] += 1
        if verdict.is_fault:
            faults += 1
            print(f"{model}\n  {verdict.outcome.value}: {verdict.reason}", flush=True)
    print(f"{name}:", ", ".join(f"{tally[outcome]} {outcome.value}" for outcome in Outcome), flush=True)
    return faults


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.random_models", description=__doc__)
    parser.add_argument("--check", choices=CHECKS, action="append", help="default: every check")
    parser.add_argument("--models", type=int, default=1000, help="for each check")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--url", help="a keyless service to use, instead of starting one")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.models)
    with ExitStack() as stack:
        url = options.url or stack.enter_context(serve(Path(stack.enter_context(TemporaryDirectory())))).url
        http = stack.enter_context(client(url))
        faults = sum(run(http, name, seeds) for name in options.check or CHECKS)
    sys.exit(faults > 0)


if __name__ == "__main__":
    main()
