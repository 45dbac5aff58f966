"""Times mlkernels and its peers on the same data, taking turns.

Each peer lives in a process of its own, which is stopped between its turns so that its idle
threads cannot slow anyone else. A time is the best of several rounds, and counts only if the
answer is as good as ours.
"""

import ctypes
import functools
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
SLOW_SECONDS = 15  # a call that takes longer is timed once
FEWEST_ROUNDS = 3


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
    as_answer: Callable = lambda result: result  # what `agrees` is given; it is not timed
    most_rounds: int = 15
    reference: str | None = None  # a peer that our answer must be as good as

    def __str__(self):
        return f"{self.group}: {self.name}"


def estimators(module, name):
    """For each library, a function that imports its class; a process should load only the one that it runs."""
    homes = {"ours": "mlkernels.sklearn", "scikit-learn": f"sklearn.{module}", "intelex": f"sklearnex.{module}"}
    return {library: lambda home=home: getattr(importlib.import_module(home), name) for library, home in homes.items()}


def fit(load, options, X, y, *test):
    """A side that times an estimator's fit. Its result is a function that scores it."""
    model = load()(**options)
    return lambda: functools.partial(model.fit(X, y).score, *test)


def turn(call, repeats):
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def repeats_for(call):
    return max(1, int(TURN_SECONDS / turn(call, 1)))


def serve(module, peer, pipe):
    """Given a race's name, prepares it and sends the answer. Given True, takes a turn."""
    warnings.simplefilter("ignore")
    races = {str(race): race for race in importlib.import_module(module).RACES}
    call = repeats = None
    while request := pipe.recv():
        if request is True:
            pipe.send(turn(call, repeats))
            continue
        race = races[request]
        try:
            call = race.peers[peer](*race.data())
            start, answer = time.perf_counter(), call()
        except Exception as error:
            pipe.send(RuntimeError(f"{type(error).__name__}: {error}"))
            continue
        seconds = time.perf_counter() - start
        repeats = repeats_for(call) if seconds < 1 else 1
        pipe.send((race.as_answer(answer), seconds))


class Server:
    """One library's process, which serves all the races of a module."""

    def __init__(self, module, name):
        self.pipe, far_end = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("spawn").Process(target=serve, args=(module, name, far_end))
        self.process.start()
        far_end.close()

    def ask(self, request):
        os.kill(self.process.pid, signal.SIGCONT)
        self.pipe.send(request)
        reply = self.pipe.recv()
        os.kill(self.process.pid, signal.SIGSTOP)
        if isinstance(reply, RuntimeError):
            raise reply
        return reply


class Servers(dict):
    def __init__(self, module):
        self.module = module

    def __missing__(self, name):
        return self.setdefault(name, Server(self.module, name))

    def close(self):
        for server in self.values():
            server.process.kill()


class Peer:
    def __init__(self, server, race, name):
        self.server, self.name, self.turns = server, name, 0
        self.answer, self.best = server.ask(str(race))

    def take_turn(self):
        self.turns += 1
        self.best = min(self.best, self.server.ask(True))


def kilobytes(field):
    return int(re.search(field + r":\s+(\d+)", Path("/proc/self/status").read_text())[1])


def with_peak_memory(action):
    """The result, and how many bytes the resident memory rose by at most."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before, result = kilobytes("VmRSS"), action()
    return result, 1024 * (kilobytes("VmHWM") - before)


def run(race, servers, benchmark):
    try:
        data = race.data()
    except MissingData as error:
        pytest.skip(str(error))
    call = race.ours(*data)
    start, (answer, memory) = time.perf_counter(), with_peak_memory(call)
    is_slow, peers, notes = time.perf_counter() - start > SLOW_SECONDS, [], []
    repeats = 1 if is_slow else repeats_for(call)
    for name in race.peers:
        try:
            peers.append(Peer(servers[name], race, name))
        except RuntimeError as error:
            notes.append(f"{name} did not run ({str(error)[:100]})")
    if not peers:
        pytest.skip("; ".join(notes))
    answer = race.as_answer(answer)
    rivals = [peer for peer in peers if race.agrees(answer, peer.answer)]
    for peer in peers:
        assert peer.name != race.reference or race.agrees(peer.answer, answer), (answer, peer.answer)
    notes += [f"{peer.name} gave another answer, in {peer.best:.3g} s" for peer in peers if peer not in rivals]
    assert rivals, notes

    def others_take_turns():
        time.sleep(0.01)  # for our own threads to fall asleep
        for peer in rivals:
            is_close = peer.best < 2 * min(rival.best for rival in rivals) or (peer.turns < 2 and peer.best < 1)
            if is_close and peer.turns * peer.best < RACE_SECONDS and peer.best < SLOW_SECONDS:
                peer.take_turn()

    rounds = int(RACE_SECONDS / sum(max(TURN_SECONDS, peer.best) for peer in rivals))
    benchmark.pedantic(
        lambda: turn(call, repeats),
        setup=others_take_turns,
        rounds=1 if is_slow else min(max(rounds, FEWEST_ROUNDS), race.most_rounds),
    )
    benchmark.group = race.group
    benchmark.extra_info.update(
        case=race.name,
        ours=benchmark.stats.stats.min / repeats,
        peers={peer.name: peer.best for peer in rivals},
        work=race.work(*data) if race.work else {},
        memory=memory,
        notes=notes,
    )
