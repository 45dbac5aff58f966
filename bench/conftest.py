"""Prints the results of all races as one Markdown table."""

import contextlib
import itertools
import statistics

import pytest
from cpuinfo import get_cpu_info

from mlkernels._core._jobs import default_threads
from mlkernels._core._table import INSTRUCTION_SET

from . import peaks
from .race import Servers, run

RESULTS = []


@pytest.fixture(scope="module")
def servers(request):
    with contextlib.closing(Servers(request.module.__name__)) as started:
        yield started


@pytest.fixture
def run_race(benchmark, servers):
    def run_and_keep(race):
        run(race, servers, benchmark)
        RESULTS.append({"group": race.group, **benchmark.extra_info})

    return run_and_keep


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size or unit == "µs":
            return f"{seconds / size:.3g} {unit}".replace("1e+03", "1000")
    return None


def ratio(result):
    return min(result["peers"].values()) / result["ours"]


def row(result, rates):
    peer = min(result["peers"], key=result["peers"].get)
    share = ""
    if work := peaks.available(result["work"], rates):
        resource = max(work, key=lambda name: work[name] / rates[name])
        share = f"{work[resource] / rates[resource] / result['ours']:.0%} of {resource}"
    cells = [
        result["case"],
        duration(result["ours"]),
        f"{peer} {duration(result['peers'][peer])}",
        f"{ratio(result):.2f}",
        share,
        f"{result['memory'] / 2**20:.0f} MB",
    ]
    return f"| {' | '.join(cells)} |"


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter):
    if not RESULTS:
        return
    say, rates, cpu = terminalreporter.write_line, peaks.measure(), get_cpu_info()
    say(f"\n{cpu['brand_raw']} (family {cpu.get('family')}), {default_threads()} threads, {INSTRUCTION_SET}.")
    say(f"Measured peaks, in 10^9 a second: {', '.join(f'{name} {rate / 1e9:.0f}' for name, rate in rates.items())}.\n")
    say("| case | ours | fastest peer | ratio | share of peak | peak memory |\n|---|--:|--:|--:|--:|--:|")
    for group, members in itertools.groupby(RESULTS, lambda result: result["group"]):
        results = list(members)
        say(f"| **{group}** | | | **{statistics.geometric_mean(map(ratio, results)):.2f}** | | |")
        for result in results:
            say(row(result, rates))
    for result in RESULTS:
        for note in result["notes"]:
            say(f"\n{result['case']}: {note}")
