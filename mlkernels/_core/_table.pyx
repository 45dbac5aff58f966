"""Chooses the table of SIMD loops: the best that the CPU can run, or the one MLKERNELS_ISA names."""

import os

cimport openmp


cdef tuple usable_names():
    cdef const Table* const* tables = usable_tables()
    names = []
    while tables[len(names)] != NULL:
        names.append(tables[len(names)].name.decode())
    return tuple(names)


USABLE_INSTRUCTION_SETS = usable_names()
INSTRUCTION_SET = os.environ.get("MLKERNELS_ISA", "").lower() or USABLE_INSTRUCTION_SETS[0]
if INSTRUCTION_SET not in USABLE_INSTRUCTION_SETS:
    raise ValueError(
        f"MLKERNELS_ISA is {INSTRUCTION_SET!r}, but this CPU needs one of {USABLE_INSTRUCTION_SETS}"
    )

table = usable_tables()[<int>USABLE_INSTRUCTION_SETS.index(INSTRUCTION_SET)]
HAS_BYTE_PRODUCT = table.query_levels > 0
VECTOR_BYTES = table.vector_bytes
CPUS_AT_IMPORT = openmp.omp_get_num_procs()
