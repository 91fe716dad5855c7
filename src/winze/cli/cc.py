"""`winze-cc` and `winze-c++`: the system's compiler, with winze's driver in place of libFuzzer.

A build runs these thousands of times, so anything slow to import is imported where it is needed.
"""

import os
import re
import shlex
import signal
import sys
from collections.abc import Iterator, Sequence

from winze.errors import MachineError, UsageError, WinzeError

_DEFAULT_FLAGS = ("-g", "-DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION")
_DRIVER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "run", "driver", "driver.c")
_TEST_ONE_INPUT = "LLVMFuzzerTestOneInput"
_HARNESS_LINK_FLAGS = (
    f"-Wl,--undefined={_TEST_ONE_INPUT}",  # the harness may be in an archive that precedes the driver
    f"-Wl,--export-dynamic-symbol={_TEST_ONE_INPUT}",
    *(
        f"-Wl,--export-dynamic-symbol=LLVMFuzzer{name}"
        for name in ("Initialize", "CustomMutator", "CustomCrossOver", "Mutate")
    ),
)
# What $LIB_FUZZING_ENGINE may name in an OSS-Fuzz build.
_ENGINES = ("libFuzzingEngine.a", "libFuzzer.a", "libAFLDriver.a")
_OWN_NAMES = ("winze-cc", "winze-c++")
_NESTING_MARK = "WINZE_CC_RUNNING"
_MAX_RESPONSE_DEPTH = 32

_NO_PROGRAM = {"-c", "-S", "-E", "-M", "-MM", "-fsyntax-only", "-shared", "--shared", "-r"}
_TAKES_A_VALUE = {
    *("-o", "-x", "-D", "-U", "-I", "-L", "-B", "-T", "-u", "-z", "-MF", "-MT", "-MQ", "-MJ", "--param"),
    *("-include", "-imacros", "-isystem", "-iquote", "-idirafter", "-isysroot", "--sysroot", "-target"),
    *("-Xlinker", "-Xassembler", "-Xpreprocessor", "-Xclang", "-mllvm"),
}
_CHOOSES_THE_MACHINE = ("-m", "-target", "--target", "--sysroot", "-isysroot", "-B")


def cc() -> int:
    return _main("WINZE_CC", ("cc", "gcc", "clang"))


def cxx() -> int:
    return _main("WINZE_CXX", ("c++", "g++", "clang++"))


class _Command:
    """What the user's arguments ask for, and the same arguments without libFuzzer."""

    def __init__(self, arguments: Sequence[str]) -> None:
        self.arguments: list[str] = []
        self.machine_flags: list[str] = []
        self.inputs: list[str] = []
        self.sanitizers: set[str] = set()
        self.makes_program = True
        words = iter(arguments)
        for word in words:
            if word == "-lFuzzingEngine" or os.path.basename(word) in _ENGINES:
                word = "-fsanitize=fuzzer"
            if word.startswith(("-fsanitize=", "-fno-sanitize=")):
                self._take_sanitizers(word)
                continue
            option = [word]
            if word in _TAKES_A_VALUE and (value := next(words, None)) is not None:
                option.append(value)
            self.arguments += option
            if word in _NO_PROGRAM:
                self.makes_program = False
            elif word == "-" or word.startswith("-l") or not word.startswith("-"):
                self.inputs.append(word)
            elif word.startswith(_CHOOSES_THE_MACHINE) and word != "-mllvm":
                self.machine_flags += option
        if any(flag in self.arguments for flag in ("-fvisibility=hidden", "-fvisibility=internal")) and any(
            map(_is_harness_source, self.inputs)
        ):
            self.arguments.append("-fvisibility=default")  # no linker flag exports a hidden symbol

    def _take_sanitizers(self, word: str) -> None:
        flag, _, listed = word.partition("=")
        names = listed.split(",")
        if flag == "-fsanitize":
            self.sanitizers.update(names)
        elif "all" in names:
            self.sanitizers.clear()
        else:
            self.sanitizers.difference_update(names)
        if others := [name for name in names if name not in ("fuzzer", "fuzzer-no-link")]:
            self.arguments.append(f"{flag}={','.join(others)}")

    @property
    def links_driver(self) -> bool:
        return "fuzzer" in self.sanitizers and self.makes_program and bool(self.inputs)

    @property
    def default_flags(self) -> Sequence[str]:
        # clang warns about a flag that it has no use for, and -Werror makes that fatal.
        if not self.inputs:
            return ()
        flags = ("-g",) if all(name.endswith(".s") for name in self.inputs) else _DEFAULT_FLAGS
        # The harness may be in a shared library, which nothing needs until the driver is linked.
        return (*flags, "-Wl,--no-as-needed") if self.links_driver else flags


def _main(variable: str, usual_names: Sequence[str]) -> int:
    try:
        compiler = _find_compiler(variable, usual_names)
        given = sys.argv[1:]
        expanded = list(_expand_response_files(given))
        command = _Command(expanded)
        arguments = command.arguments
        if expanded != given:  # they may be too long for a command line
            arguments = given if arguments == expanded else [_write_response_file(arguments)]
        # The defaults come first, so that the user's -g0 or -U wins.
        line = [*compiler, *command.default_flags, *arguments]
        if command.links_driver:
            return _link_with_driver(line, compiler, command)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and exec would pass that on
            signal.signal(number, signal.SIG_DFL)
        os.execvp(line[0], line)
    except OSError as error:
        return _report(MachineError(f"{error}.\nCheck that the compiler and binutils are installed."))
    except WinzeError as error:
        return _report(error)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _report(error: WinzeError) -> int:
    print(f"{os.path.basename(sys.argv[0])}: {error}", file=sys.stderr)
    return error.exit_status


def _find_compiler(variable: str, usual_names: Sequence[str]) -> list[str]:
    """CC and CXX are never read: in a build they name this very program."""
    advice = f"Set {variable} to a real compiler, such as {usual_names[1]} or {usual_names[2]}."
    if os.environ.get(_NESTING_MARK):
        raise UsageError(f"The compiler that winze chose has called winze's wrapper again.\n{advice}")
    os.environ[_NESTING_MARK] = "1"
    try:
        chosen = shlex.split(os.environ.get(variable, ""))
    except ValueError as error:
        raise UsageError(f"{variable} is not a command: {error}.\n{advice}") from None
    for name in chosen[:1] or usual_names:
        for folder in [""] if "/" in name else os.get_exec_path():
            path = os.path.join(folder, name)
            is_program = os.path.isfile(path) and os.access(path, os.X_OK)
            if is_program and os.path.basename(os.path.realpath(path)) not in _OWN_NAMES:
                return [path, *chosen[1:]]
    if chosen:
        raise UsageError(f"{variable} names {chosen[0]}, which is missing or is this wrapper.\n{advice}")
    raise MachineError(f"None of {', '.join(usual_names)} is on the PATH.\nInstall one, or set {variable}.")


def _expand_response_files(arguments: Sequence[str], depth: int = 0) -> Iterator[str]:
    for word in arguments:
        if not (word.startswith("@") and os.path.isfile(word[1:])):
            yield word
            continue
        if depth == _MAX_RESPONSE_DEPTH:
            raise UsageError(f"The response file {word[1:]} includes itself. Remove that line.")
        with open(word[1:], "rb") as file:
            yield from _expand_response_files(_split_response(os.fsdecode(file.read())), depth + 1)


def _split_response(text: str) -> list[str]:
    """Unlike in a shell, a backslash escapes any character, inside either kind of quotes too."""
    piece = r"""(?s)\\(.)|"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'"""

    def unquote(found: re.Match[str]) -> str:
        return found[1] or re.sub(r"(?s)\\(.)", r"\1", found[2] or found[3] or "")

    words = re.finditer(rf"(?sa)(?:{piece.removeprefix('(?s)')}|\S)+", text)
    return [re.sub(piece, unquote, word[0]) for word in words]


def _write_response_file(arguments: Sequence[str]) -> str:
    """It lives in memory, because after exec nobody is left to delete a file."""
    fd = os.memfd_create("arguments", 0)
    with open(fd, "wb", closefd=False) as file:
        for word in arguments:
            file.write(os.fsencode('"' + re.sub(r'[\\"]', r"\\\g<0>", word) + '"\n'))
    return f"@/proc/self/fd/{fd}"


def _is_harness_source(path: str) -> bool:
    if not path.endswith((".c", ".cc", ".cpp", ".cxx", ".c++", ".C")) or not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return _TEST_ONE_INPUT.encode() in file.read()


def _c_string(text: str) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(text)) + '"'


def _link_with_driver(line: Sequence[str], compiler: Sequence[str], command: _Command) -> int:
    """The driver goes in an archive, so that a program with its own main, as in configure, keeps it."""
    import subprocess
    import tempfile

    flags = [
        "-O1",
        "-g",
        "-fPIC",
        "-w",
        f"-DWINZE_PYTHON={_c_string(sys.executable)}",
        *command.machine_flags,
    ]
    if "memory" in command.sanitizers:  # the one sanitizer that must see all the code
        flags.append("-fsanitize=memory")
    with tempfile.TemporaryDirectory(prefix="winze-cc-") as folder:
        driver, archive = f"{folder}/driver.o", f"{folder}/libwinze-driver.a"
        # libFuzzer brings libm along, and build scripts rely on that.
        libraries = [archive, "-Wl,--push-state,--as-needed", "-lm", "-Wl,--pop-state"]
        for step in (
            [*compiler, *flags, "-x", "c", "-c", _DRIVER, "-o", driver],
            ["ar", "rcs", archive, driver],
            [*line, *_HARNESS_LINK_FLAGS, "-x", "none", *libraries],
        ):
            if status := subprocess.call(step, close_fds=False):  # make's job server passes descriptors
                return status if status > 0 else 128 - status
    return 0
