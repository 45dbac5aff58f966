"""`python -m mlkernels`."""

import argparse

from . import show_config


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m mlkernels")
    parser.add_argument("--info", action="store_true", help="print the instruction set, threads and versions")
    if parser.parse_args().info:
        show_config()
    else:
        parser.print_help()


if __name__ == "__main__":
    main()
