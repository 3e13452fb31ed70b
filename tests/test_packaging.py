"""What is shipped, when it is built in a checkout that has been used."""

import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
LEFTOVERS = [
    ".mendd/unshipped.db",
    "backups/1/unshipped.py",
    "services/web/.mendd/unshipped.db",
    "services/nightly/.pytest_cache/unshipped",
    "supervisor/mendd/__pycache__/unshipped.pyc",
]


def test_the_wheel_and_the_sdist_hold_the_samples_and_no_leftovers(tmp_path):
    for name in ["supervisor", "tui", "services"]:
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ["pyproject.toml", "README.md", "LICENSE", "config.toml", ".gitignore"]:
        shutil.copy(ROOT / name, tmp_path)
    for name in LEFTOVERS:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("private")

    subprocess.run([sys.executable, "-m", "hatchling", "build"], cwd=tmp_path, check=True)

    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        in_wheel = wheel.namelist()
    with tarfile.open(next(tmp_path.glob("dist/*.tar.gz"))) as sdist:
        in_sdist = sdist.getnames()
    assert [name for name in in_wheel + in_sdist if "unshipped" in name] == []
    assert {
        "mendd/samples/config.toml",
        "mendd/samples/services/web/app.py",
        "mendd/lessons/starter/xrange.toml",
        "mendd_tui/mendd.tcss",
    } <= set(in_wheel)
