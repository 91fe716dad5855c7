import hashlib
import subprocess
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """Compile a file of tests/programs, once for each set of flags, and return the program's path."""
    folder = tmp_path_factory.mktemp("programs")

    def compile_program(source, *flags, compiler="gcc"):
        key = hashlib.sha1(repr((source, flags, compiler)).encode()).hexdigest()[:8]
        program = folder / f"{Path(source).stem}-{key}"
        if not program.exists():
            subprocess.run([compiler, PROGRAMS / source, *flags, "-o", program], check=True)
        return program

    return compile_program


@pytest.fixture(scope="session")
def plugin_host(build):
    """A program that finds its plug-in only through its own run path."""
    plugin = build("plugin.c", "-O1", "-g", "-shared", "-fPIC")
    plugin.with_name("libplugin.so").write_bytes(plugin.read_bytes())
    return build("plugin_host.c", "-O1", "-Wl,-rpath,$ORIGIN")
