"""Counts the calls that the adapters served and those that they left to stock code, and logs each."""

import collections
import logging
import os

logger = logging.getLogger("mlkernels")

# By operation and the reason for falling back, which is empty for a call that was served.
CALLS: collections.Counter[tuple[str, str]] = collections.Counter()

if os.name == "posix":
    os.register_at_fork(after_in_child=CALLS.clear)


def note(operation: str, library: str, reason: str = "") -> None:
    CALLS[operation, reason] += 1
    if reason:
        logger.info("%s runs in %s: %s", operation, library, reason)
    else:
        logger.debug("%s runs in mlkernels", operation)


def summary() -> str:
    operations = sorted({operation for operation, _ in CALLS})
    width = max(map(len, [*operations, "mlkernels: operation"]))
    lines = [f"{'mlkernels: operation':{width}}  accelerated  fell back"]
    for operation in operations:
        reasons = {reason: count for (own, reason), count in sorted(CALLS.items()) if own == operation and reason}
        why = "; ".join(reason if len(reasons) == 1 else f"{reason} ({count})" for reason, count in reasons.items())
        lines.append(f"{operation:{width}}  {CALLS[operation, '']:11}  {sum(reasons.values()):9}  {why}".rstrip())
    return "\n".join(lines) if operations else "mlkernels: the program made no call that it covers"
