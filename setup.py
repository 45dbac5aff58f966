"""Compiles csrc/ once per instruction set, and every .pyx file to an extension module."""

import os
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError, PlatformError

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
OWN_FLAGS = os.environ.get("MLKERNELS_CSRC_FLAGS", "").split()
TABLE_MODULE = "mlkernels._core._table"

if sys.platform == "win32":  # MSVC's OpenMP lives beside any other, but csrc/ needs clang's vector types
    CSRC_FLAGS, MODULE_FLAGS, LINK_FLAGS = [f"/clang:{flag}" for flag in FLAGS[:-1]], ["/std:c++17", "/openmp"], []
elif sys.platform == "darwin":  # a second libomp would crash, so one that torch or scikit-learn brings comes first
    HOMES = "../torch/lib", "../sklearn/.dylibs", ".dylibs"
    CSRC_FLAGS, MODULE_FLAGS = FLAGS, [*FLAGS, "-Xpreprocessor", "-fopenmp"]
    LINK_FLAGS = ["-lomp", "-Wl,-dead_strip_dylibs", *(f"-Wl,-rpath,@loader_path/../{home}" for home in HOMES)]
else:
    CSRC_FLAGS, MODULE_FLAGS, LINK_FLAGS = FLAGS, [*FLAGS, "-fopenmp"], ["-fopenmp"]

OPENMP_PROBE = """
#include <omp.h>
#ifndef _OPENMP
#error OpenMP is off
#endif
int main() { return omp_get_max_threads() < 1; }
"""


class BuildWithTables(build_ext):
    """Links one build of csrc/table.cpp per instruction set into the table module."""

    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()

    def build_extensions(self) -> None:
        self.require_openmp()
        super().build_extensions()

    def require_openmp(self) -> None:
        source = Path(self.build_temp, "openmp.cpp").absolute()
        source.parent.mkdir(parents=True, exist_ok=True)
        source.write_text(OPENMP_PROBE)
        try:
            objects = self.compiler.compile([str(source)], self.build_temp, extra_postargs=MODULE_FLAGS)
            self.compiler.link_executable(
                objects, "openmp", self.build_temp, extra_postargs=LINK_FLAGS, target_lang="c++"
            )
        except (CompileError, LinkError) as error:
            raise PlatformError(
                "mlkernels needs a C++17 compiler with OpenMP, and this one could not build a test program. "
                "Use GCC, or add libomp to clang: see docs/install.md"
            ) from error

    def build_extension(self, ext: Extension) -> None:
        if ext.name == TABLE_MODULE:
            machine = sysconfig.get_platform().rpartition("-")[2].replace("arm64", "aarch64").replace("amd64", "x86_64")
            sets = {"baseline": [], **INSTRUCTION_SETS.get(machine, {})}
            with ThreadPoolExecutor(self.parallel) as pool:
                tables = pool.map(self.compile_csrc, ["table"] * len(sets), sets, sets.values())
                ext.extra_objects = [self.compile_csrc("dispatch", "baseline", []), *tables]
        super().build_extension(ext)

    def compile_csrc(self, name: str, instruction_set: str, flags: list[str]) -> str:
        # A directory each, or the objects would overwrite one another.
        sources, folder = [f"csrc/{name}.cpp"], os.path.join(self.build_temp, instruction_set)
        compiler = copy(self.compiler)
        if sys.platform == "win32":
            compiler.cc = "clang-cl"
        [built] = compiler.object_filenames(sources, output_dir=folder)
        newest_source = max(os.path.getmtime(path) for path in [__file__, *Path("csrc").rglob("*.*")])
        if self.force or not os.path.exists(built) or os.path.getmtime(built) < newest_source:
            compiler.compile(
                sources, folder, [("MLK_ISA", instruction_set)], extra_postargs=CSRC_FLAGS + flags + OWN_FLAGS
            )
        return str(built)


def extension(source: Path) -> Extension:
    name = ".".join(source.with_suffix("").parts)
    return Extension(
        name,
        [source.as_posix()],
        depends=[path.as_posix() for path in Path("csrc").rglob("*.*" if name == TABLE_MODULE else "table.h")],
        include_dirs=["csrc"],
        language="c++",
        define_macros=[("Py_LIMITED_API", "0x030B0000")],
        py_limited_api=True,
        extra_compile_args=MODULE_FLAGS + ["/FIbuiltins.h"] * (sys.platform == "win32"),
        extra_link_args=LINK_FLAGS,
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
