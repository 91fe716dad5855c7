"""Each fuzzer's own build of the libraries and programs, from the same source and the same options."""

import os
import shutil
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from bench.cache import made_once, run_step
from bench.sources import source_tree, source_version

HARNESSES = Path(__file__).parent / "harnesses"
PASSWORD_SOURCE = Path(__file__).parents[1] / "tests/programs/password.c"

# AFL++'s compiler adds the first two by itself, so everybody gets them. libxml2 reads the macro.
COMMON_FLAGS = ("-O3", "-funroll-loops", "-g", "-DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION")


@dataclass(frozen=True)
class Toolchain:
    name: str
    compiler: str
    flags: tuple[str, ...] = ()
    environment: dict[str, str] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Library:
    package: str
    cmake_options: tuple[str, ...]
    cmake_target: str
    link: tuple[str, ...]
    include: str = "."


# Link-time instrumentation needs lld. AFL_LLVM_MAP_ADDR stays unset: with it, 4.04c crashes that linker.
AFL_COMPILER = (
    "afl-clang-lto" if shutil.which("afl-clang-lto") and shutil.which("ld.lld") else "afl-clang-fast"
)

AFL = Toolchain("afl", AFL_COMPILER)
CMPLOG = Toolchain("cmplog", AFL_COMPILER, environment={"AFL_LLVM_CMPLOG": "1"})
LIBFUZZER = Toolchain("libfuzzer", "clang", ("-fsanitize=fuzzer-no-link",))
LIBFUZZER_ASAN = Toolchain("libfuzzer-asan", "clang", ("-fsanitize=fuzzer-no-link,address",))
WINZE = Toolchain("winze", str(Path(sys.executable).with_name("winze-cc")), environment={"WINZE_CC": "clang"})

LIBRARIES = {
    "libjpeg": Library(
        "libjpeg-turbo",
        # Debian's own djpeg has SIMD, so no build may quietly go without.
        ("-DENABLE_SHARED=OFF", "-DWITH_TURBOJPEG=OFF", "-DWITH_SIMD=ON", "-DREQUIRE_SIMD=ON"),
        cmake_target="djpeg-static",
        link=("-l:libjpeg.a",),
    ),
    "libpng": Library(
        "libpng1.6",
        ("-DPNG_SHARED=OFF", "-DPNG_TESTS=OFF"),
        cmake_target="png_static",
        link=("-l:libpng16.a", "-l:libz.a", "-lm"),
    ),
    "libxml2": Library(
        "libxml2",
        (
            "-DBUILD_SHARED_LIBS=OFF",
            *(
                f"-DLIBXML2_WITH_{part}=OFF"
                for part in ("FTP", "HTTP", "LZMA", "MODULES", "PROGRAMS", "PYTHON", "TESTS", "ZLIB")
            ),
        ),
        cmake_target="LibXml2",
        link=("-l:libxml2.a", "-lm"),
        include="include",
    ),
}


def djpeg(toolchain: Toolchain) -> Path:
    return build_library(toolchain, "libjpeg") / "djpeg-static"


def harness(toolchain: Toolchain, name: str) -> Path:
    library = LIBRARIES[name]
    built = build_library(toolchain, name)
    headers = source_tree(library.package) / library.include
    options = ("-fsanitize=fuzzer", f"-I{built}", f"-I{headers}", f"-L{built}", *library.link)
    inputs = [(built / "recipe").read_text(), (HARNESSES / "image_cap.h").read_text()]
    return build_program(toolchain, f"{name}-harness", HARNESSES / f"{name}.c", options, tuple(inputs))


def password(toolchain: Toolchain, *, hand_written: bool) -> Path:
    if hand_written:
        return build_program(toolchain, "password-loop", PASSWORD_SOURCE, ("-DHAND_WRITTEN",))
    return build_program(toolchain, "password-strcmp", PASSWORD_SOURCE, ())


def build_library(toolchain: Toolchain, name: str) -> Path:
    library = LIBRARIES[name]
    configure = (
        *("cmake", "-S", str(source_tree(library.package)), "-B", ".", "-DCMAKE_BUILD_TYPE=Release"),
        f"-DCMAKE_C_COMPILER={toolchain.compiler}",
        f"-DCMAKE_C_FLAGS={' '.join(COMMON_FLAGS + toolchain.flags)}",
        # Link-time builds archive bitcode, which only LLVM's tools can index.
        f"-DCMAKE_AR={shutil.which('llvm-ar')}",
        f"-DCMAKE_RANLIB={shutil.which('llvm-ranlib')}",
        *library.cmake_options,
    )
    build = (
        "cmake",
        "--build",
        ".",
        "--target",
        library.cmake_target,
        "-j",
        str(len(os.sched_getaffinity(0))),
    )
    recipe = (toolchain, configure, library.cmake_target, source_version(library.package))
    return build_once(toolchain, name, recipe, [configure, build])


@cache
def build_program(
    toolchain: Toolchain, name: str, source: Path, options: tuple[str, ...], inputs: tuple[str, ...] = ()
) -> Path:
    command = (toolchain.compiler, *COMMON_FLAGS, *toolchain.flags, "-o", name, str(source), *options)
    # winze's driver changes with the checkout, and linking it again takes a moment.
    driver = time.time() if toolchain is WINZE else None
    recipe = (toolchain, command, source.read_text(), inputs, driver)
    return build_once(toolchain, name, recipe, [command]) / name


def build_once(toolchain: Toolchain, name: str, recipe: object, steps: Sequence[Sequence[str]]) -> Path:
    def make(folder: Path) -> None:
        for step in steps:
            run_step(folder, *step, environment=toolchain.environment)

    return made_once(f"builds/{toolchain.name}/{name}", recipe, make)
