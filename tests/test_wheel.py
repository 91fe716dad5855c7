import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_the_wheel_holds_the_runtime_and_the_driver(tmp_path):
    """It is built from a copy, since a build replaces the runtime that other tests are using."""
    for folder in ("src", "scripts"):
        shutil.copytree(
            ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("*.so", "__pycache__")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, tmp_path)
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=tmp_path, check=True)

    (path,) = (tmp_path / "dist").glob("winze-*-linux_*.whl")
    with zipfile.ZipFile(path) as wheel:
        assert wheel.read("winze/run/libwinze.so").startswith(b"\x7fELF")
        assert b"LLVMFuzzerTestOneInput" in wheel.read("winze/run/driver/driver.c")
        assert wheel.getinfo("winze/diff/decoders/winze-decoder").external_attr >> 16 & 0o100
        assert b"<html" in wheel.read("winze/report/templates/page.html")
        (entry_points,) = (name for name in wheel.namelist() if name.endswith("entry_points.txt"))
        assert all(
            f"{name} =" in wheel.read(entry_points).decode() for name in ("winze", "winze-cc", "winze-c++")
        )
