"""Compiles csrc/ once per instruction set, and every .pyx file to an extension module."""

import os
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

AVX2 = ["-mavx2", "-mfma", "-mf16c", "-mpopcnt"]
INSTRUCTION_SETS = {
    "x86_64": {
        "avx2": AVX2,
        "avx512": [*AVX2, "-mavx512f", "-mavx512vl", "-mavx512bw", "-mavx512dq", "-mavx512vnni"],
    },
    "aarch64": {"neon": ["-march=armv8.2-a+dotprod"]},
}
# Only the multiply-adds that the source asks for are fused: exact distances depend on it.
FLAGS = ["-std=c++17", "-O2", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fvisibility=hidden"]
TABLE_MODULE = "mlkernels._core._table"


class BuildWithTables(build_ext):
    """Links one build of csrc/table.cpp per instruction set into the table module."""

    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()

    def build_extension(self, ext: Extension) -> None:
        if ext.name == TABLE_MODULE:
            machine = sysconfig.get_platform().rpartition("-")[2].replace("arm64", "aarch64")
            sets = {"baseline": [], **INSTRUCTION_SETS.get(machine, {})}
            with ThreadPoolExecutor(self.parallel) as pool:
                ext.extra_objects = list(pool.map(self.compile_table, sets, sets.values()))
        super().build_extension(ext)

    def compile_table(self, name: str, flags: list[str]) -> str:
        # A directory each, or the objects would overwrite one another.
        options = {"output_dir": os.path.join(self.build_temp, name)}
        [built] = self.compiler.object_filenames(["csrc/table.cpp"], **options)
        newest_source = max(os.path.getmtime(path) for path in [__file__, *Path("csrc").rglob("*.*")])
        if self.force or not os.path.exists(built) or os.path.getmtime(built) < newest_source:
            self.compiler.compile(
                ["csrc/table.cpp"], macros=[("MLK_ISA", name)], extra_postargs=FLAGS + flags, **options
            )
        return str(built)


def extension(source: Path) -> Extension:
    name = ".".join(source.with_suffix("").parts)
    has_tables = name == TABLE_MODULE
    return Extension(
        name,
        [source.as_posix(), *(["csrc/dispatch.cpp"] if has_tables else [])],
        depends=[path.as_posix() for path in Path("csrc").rglob("*.*" if has_tables else "table.h")],
        include_dirs=["csrc"],
        language="c++",
        define_macros=[("Py_LIMITED_API", "0x030B0000")],
        py_limited_api=True,
        extra_compile_args=[*FLAGS, "-fopenmp"],
        extra_link_args=["-fopenmp"],
    )


if __name__ == "__main__":
    setup(
        ext_modules=cythonize(
            [extension(source) for source in sorted(Path("mlkernels").rglob("*.pyx"))],
            build_dir="build/cython",
            nthreads=os.cpu_count(),
            compiler_directives={
                "language_level": 3,
                "auto_pickle": False,
                "binding": False,
                "cdivision": True,
            },
        ),
        cmdclass={"build_ext": BuildWithTables},
        options={"bdist_wheel": {"py_limited_api": "cp311"}},
    )
