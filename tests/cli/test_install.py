"""What an install gets, from only the files that the Dockerfile copies."""

import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_wheel_holds_the_code_presets_templates_and_static_files(tmp_path):
    dockerfile = (ROOT / "deploy/Dockerfile").read_text()
    allowed = (ROOT / ".dockerignore").read_text().splitlines()
    for name in " ".join(re.findall(r"^COPY (?!--)(.+) \S+$", dockerfile, re.M)).split():
        assert f"!{name}" in allowed
        if (ROOT / name).is_dir():
            ignore = shutil.ignore_patterns("__pycache__")
            shutil.copytree(ROOT / name, tmp_path / name, symlinks=True, ignore=ignore)
        else:
            shutil.copy(ROOT / name, tmp_path)
    files = [p for name in ("monitor", "simulators") for p in (tmp_path / name).rglob("*")]
    expected = {str(p.relative_to(tmp_path)): p.read_bytes() for p in files if not p.is_dir()}
    for folder in ("config/presets", "web/templates", "web/static"):
        assert any(name.startswith(f"monitor/{folder}/") for name in expected)

    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        packed = {name: wheel.read(name) for name in wheel.namelist() if "dist-info" not in name}
    assert packed.keys() == expected.keys()
    assert packed == expected


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "monitor", "simulate", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = set(re.findall(r"\| +(\w+)", done.stderr))
    assert "typer" in imported
    assert not imported & {"numpy", "sklearn", "river", "amqtt", "paho", "fastapi"}
