"""Times a workload's contenders in turn, checks their answers and prints the ratios."""

import gc
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from .checks import Truth
from .job import Job
from .workloads import Contender

RECALL_ALLOWANCE = 0.01


@dataclass
class Result:
    contender: Contender
    seconds: list[float] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)

    @property
    def falls_short(self) -> bool:
        promised = self.contender.recall
        if promised is None:
            return False
        return min(self.scores) < (1 if promised == 1 else promised - RECALL_ALLOWANCE)


def measure(job: Job, contenders: list[Contender], repeats: int, slow_repeats: int) -> list[Result]:
    """Round 0 only warms Spark and the caches up. Slow peers would gain too little by it."""
    for contender in contenders:
        if settings := contender.prepare(job):
            print(f"  {contender.name} is tuned to {settings}", flush=True)
    results = [Result(contender) for contender in contenders]
    for round_ in range(max(repeats, slow_repeats) + 1):
        for result in results:
            if 0 < round_ <= slow_repeats if result.contender.slow else round_ <= repeats:
                seconds = _run_once(job, result)
                print(f"  round {round_}: {result.contender.name} {seconds:.2f} s", flush=True)
                if round_ > 0:
                    result.seconds.append(seconds)
    return results


def _run_once(job: Job, result: Result) -> float:
    gc.collect()
    with tempfile.TemporaryDirectory(dir=job.folder) as scratch:
        output = Path(scratch) / "output"
        start = time.perf_counter()
        result.contender.run(job, output)
        seconds = time.perf_counter() - start
        if result.contender.recall is not None:
            check = result.contender.check
            result.scores.append(check(job, output) if check else Truth.of(job).score(output))
    return seconds


def report(job: Job, results: list[Result]) -> None:
    graded = job.label or any(result.contender.check for result in results)
    print(f"\n  {'':20}{'median (range), s':>26}  runs  {'right' if graded else 'recall'}")
    for result in results:
        seconds = result.seconds
        timing = _with_range(median(seconds), min(seconds), max(seconds))
        score = f"{min(result.scores):.4f}" if result.scores else ""
        print(f"  {result.contender.name:20}{timing:>26}  {len(seconds):4}  {score}")
    print()
    for ours in (result for result in results if result.contender.role == "product"):
        for peer in (result for result in results if result.contender.role == "peer"):
            print(f"  {ours.contender.name} {_ratio(ours, peer)} {peer.contender.name}")


def _ratio(ours: Result, peer: Result) -> str:
    fast, slow = sorted([ours.seconds, peer.seconds], key=median)
    times = _with_range(median(slow) / median(fast), min(slow) / max(fast), max(slow) / min(fast))
    return (
        f"is {times} times as fast as"
        if fast is ours.seconds
        else f"takes {times} times as long as"
    )


def _with_range(middle: float, low: float, high: float) -> str:
    return f"{middle:.2f} ({low:.2f} to {high:.2f})"
