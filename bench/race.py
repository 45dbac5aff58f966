"""Times mlkernels and its peers on the same data, taking turns.

Each peer lives in a process of its own, which is stopped between its turns so that its idle
threads cannot slow anyone else. A time is the best of several rounds, and counts only if the
answer is as good as ours.
"""

import ctypes
import importlib
import multiprocessing
import os
import re
import signal
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest

from .datasets import MissingData

TURN_SECONDS = 0.03  # a quick call is repeated for this long
RACE_SECONDS = 3  # for all rounds together, unless the fewest take longer
FEWEST_ROUNDS, MOST_ROUNDS = 3, 15


@dataclass(frozen=True)
class Race:
    """`ours` and each peer take the items of `data()`, prepare what they may, and return the call to time."""

    group: str
    name: str
    data: Callable
    ours: Callable
    peers: dict[str, Callable]
    agrees: Callable  # (our answer, a peer's answer) -> whether they are of equal quality
    work: Callable | None = None  # items of data() -> {resource: least amount}; see peaks.py

    def __str__(self):
        return f"{self.group}: {self.name}"


def estimators(module, name):
    """For each library, a function that imports its class; a process should load only the one that it runs."""
    homes = {"ours": "mlkernels.sklearn", "scikit-learn": f"sklearn.{module}", "intelex": f"sklearnex.{module}"}
    return {library: lambda home=home: getattr(importlib.import_module(home), name) for library, home in homes.items()}


def turn(call, repeats):
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def repeats_for(call):
    return max(1, int(TURN_SECONDS / turn(call, 1)))


def serve(module, race_name, peer, pipe):
    warnings.simplefilter("ignore")
    [race] = (race for race in importlib.import_module(module).RACES if str(race) == race_name)
    try:
        call = race.peers[peer](*race.data())
        start, answer = time.perf_counter(), call()
    except Exception as error:
        pipe.send(RuntimeError(f"{type(error).__name__}: {error}"))
        return
    seconds = time.perf_counter() - start
    repeats = repeats_for(call) if seconds < 1 else 1
    pipe.send((answer, seconds))
    while pipe.recv():
        pipe.send(turn(call, repeats))


class Peer:
    def __init__(self, module, race, name):
        self.name, (self.pipe, far_end) = name, multiprocessing.Pipe()
        self.process = multiprocessing.get_context("spawn").Process(
            target=serve, args=(module, str(race), name, far_end)
        )
        self.process.start()
        far_end.close()
        reply = self.pipe.recv()
        if isinstance(reply, RuntimeError):
            raise reply
        (self.answer, self.best), self.turns = reply, 0
        os.kill(self.process.pid, signal.SIGSTOP)

    def take_turn(self):
        os.kill(self.process.pid, signal.SIGCONT)
        self.turns += 1
        self.pipe.send(True)
        self.best = min(self.best, self.pipe.recv())
        os.kill(self.process.pid, signal.SIGSTOP)


def kilobytes(field):
    return int(re.search(field + r":\s+(\d+)", Path("/proc/self/status").read_text())[1])


def with_peak_memory(action):
    """The result, and how many bytes the resident memory rose by at most."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before, result = kilobytes("VmRSS"), action()
    return result, 1024 * (kilobytes("VmHWM") - before)


def run(race, module, benchmark):
    try:
        data = race.data()
    except MissingData as error:
        pytest.skip(str(error))
    call = race.ours(*data)
    answer, memory = with_peak_memory(call)
    repeats, peers, notes = repeats_for(call), [], []
    try:
        for name in race.peers:
            try:
                peers.append(Peer(module, race, name))
            except RuntimeError as error:
                notes.append(f"{name} did not run ({str(error)[:100]})")
        if not peers:
            pytest.skip("; ".join(notes))
        rivals = [peer for peer in peers if race.agrees(answer, peer.answer)]
        notes += [f"{peer.name} gave another answer, in {peer.best:.3g} s" for peer in peers if peer not in rivals]
        assert rivals, notes

        def others_take_turns():
            time.sleep(0.02)  # for our own threads to fall asleep
            for peer in rivals:
                if peer.best < 2 * min(rival.best for rival in rivals) and peer.turns * peer.best < RACE_SECONDS:
                    peer.take_turn()

        rounds = int(RACE_SECONDS / sum(max(TURN_SECONDS, peer.best) for peer in rivals))
        benchmark.pedantic(
            lambda: turn(call, repeats),
            setup=others_take_turns,
            rounds=min(max(rounds, FEWEST_ROUNDS), MOST_ROUNDS),
        )
    finally:
        for peer in peers:
            peer.process.kill()
    benchmark.group = race.group
    benchmark.extra_info.update(
        case=race.name,
        ours=benchmark.stats.stats.min / repeats,
        peers={peer.name: peer.best for peer in rivals},
        work=race.work(*data) if race.work else {},
        memory=memory,
        notes=notes,
    )
