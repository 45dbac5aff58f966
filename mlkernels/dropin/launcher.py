"""`python -m mlkernels`: runs a program as `python` would, with our kernels installed."""

from __future__ import annotations

import atexit
import builtins
import os
import pkgutil
import runpy
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType, TracebackType

from .installing import install

USAGE = """\
usage: python -m mlkernels [--report] (script | -m module | -c command) [argument ...]
       python -m mlkernels (--info | --list | --help)

Runs a Python program with scikit-learn and torch on the kernels of mlkernels.

  --report  at exit, print which calls were accelerated, which fell back, and why
  --info    print the instruction set, threads and versions
  --list    print what is accelerated, and when it is not"""


def main(arguments: list[str]) -> None:
    match arguments:
        case ["--report", *rest]:
            report_at_exit()
            main(rest)
        case ["--info"]:
            pkgutil.resolve_name("mlkernels:show_config")()
        case ["--list"]:
            print(pkgutil.resolve_name("mlkernels.sklearn._patches:table")())
        case [] | ["-h" | "--help"]:
            print(USAGE)
        case ["-m" | "-c", _, *_]:
            launch(arguments)
        case [script, *_] if not script.startswith("-"):
            launch(arguments)
        case _:
            refuse(f"cannot use {arguments[0]!r} here\n\n{USAGE}")


def refuse(message: str) -> None:
    print(f"python -m mlkernels: {message}", file=sys.stderr)
    sys.exit(2)


def launch(arguments: list[str]) -> None:
    install()
    program = sys.modules["__main__"] = ModuleType("__main__")
    vars(program).update(__builtins__=builtins, __annotations__={})
    try:
        run(arguments, program)
    except SystemExit:
        raise
    except BaseException as error:
        hide_our_frames(error)
        raise


def run(arguments: list[str], program: ModuleType) -> None:
    """runpy's public functions would take `__main__` away again, before threads and exit handlers are done with it."""
    run_as_main, (first, *rest) = vars(runpy)["_run_module_as_main"], arguments
    sys.argv[:] = [first, *rest[1:]] if first.startswith("-") else arguments
    if first == "-m":
        run_as_main(rest[0])
    elif first == "-c":
        start_path_at("")
        exec(compile(rest[0], "<string>", "exec", dont_inherit=True), vars(program))
    elif pkgutil.get_importer(path := os.path.join(os.getcwd(), first)):  # a folder or a zip file
        sys.path[: not sys.flags.safe_path] = [path]
        run_as_main("__main__", alter_argv=False)
    elif not os.path.exists(path):
        refuse(f"can't open file {path!r}: no such file")
    else:
        start_path_at(os.path.dirname(os.path.realpath(path)))
        loader = SourceFileLoader("__main__", path)
        vars(program).update(__file__=path, __cached__=None, __loader__=loader)
        exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), vars(program))


def start_path_at(folder: str) -> None:
    if not sys.flags.safe_path:
        sys.path[0] = folder


def hide_our_frames(error: BaseException) -> None:
    """The interpreter still handles the error, and so picks the exit status."""
    frames, hook = error.__traceback__, sys.excepthook
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next

    def show(kind: type[BaseException], error: BaseException, _: TracebackType | None) -> None:
        sys.excepthook = hook
        hook(kind, error.with_traceback(frames), frames)

    sys.excepthook = show


def report_at_exit() -> None:
    import tempfile

    from .._core.report import logger, summary
    from . import workers

    descriptor, ledger = tempfile.mkstemp(prefix="mlkernels-")
    os.close(descriptor)
    workers.ledger, launcher = ledger, os.getpid()

    @atexit.register
    def report() -> None:
        if os.getpid() == launcher:
            workers.collect(ledger)
            os.remove(ledger)
            logger.info("%s", summary())
            print(summary(), file=sys.stderr)
