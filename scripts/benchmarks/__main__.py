"""Times knnspark beside its peers. Exits with status 1 if one of knnspark's answers is wrong."""

import argparse
import os
import sys

from . import harness, tables
from .job import Job
from .workloads import WORKLOADS


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)} (default: all)")
    add("--repeats", type=positive, default=3, help="timed runs of each contender (default: 3)")
    add("--slow-repeats", type=positive, default=1, help="timed runs of slow peers (default: 1)")
    add("--only", nargs="+", metavar="NAME", help="contenders or roles: product, peer, floor")
    add("--seed", type=int, default=0, help="another seed makes other tables of the same shape")
    add("--scale", type=float, default=1, help="the share of the rows to use, for a quick trial")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"There is no workload {', '.join(unknown)}.")
    return options


def run(name: str, options: argparse.Namespace) -> bool:
    """Whether knnspark's answers were right."""
    workload = WORKLOADS[name]
    contenders = [
        contender
        for contender in workload.contenders
        if not options.only or {contender.name, contender.role} & set(options.only)
    ]
    if not contenders:
        raise SystemExit(f"{name} has only {', '.join(c.name for c in workload.contenders)}.")
    stored, queries = (round(rows * options.scale) for rows in (workload.stored, workload.queries))
    print(f"\n{name}: {workload.title}; {stored:,} stored, {queries:,} queries, k = {workload.k}")
    folder = tables.cached(tables.CACHE, workload.make, stored, queries, options.seed)
    job = Job(folder, workload.features, workload.k, workload.label)

    results = harness.measure(job, contenders, options.repeats, options.slow_repeats)
    harness.report(job, results)
    wrong = [r.contender.name for r in results if r.contender.role == "product" and r.falls_short]
    if wrong:
        print(f"  WRONG ANSWERS from {', '.join(wrong)}")
    return not wrong


def main() -> None:
    options = arguments()
    os.environ["PYSPARK_PYTHON"] = sys.executable
    right = [run(name, options) for name in options.workloads or WORKLOADS]
    sys.exit(0 if all(right) else 1)


if __name__ == "__main__":
    main()
