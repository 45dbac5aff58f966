"""`python -m mlkernels`."""

import sys

from .dropin.launcher import main

if __name__ == "__main__":
    main(sys.argv[1:])
