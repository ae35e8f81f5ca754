import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT

FOLDERS = sorted(path.parent for path in ROOT.glob("contrib/dsh-plugin-*/pyproject.toml"))


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_contributed_plugins_pass_their_own_tests_once_installed(tmp_path):
    """All at once, which also shows that none gets in another's way."""
    uv, site = Path(sys.executable).with_name("uv"), tmp_path / "site-packages"
    subprocess.run(
        [uv, "pip", "install", "-q", "-p", sys.executable, "-t", site, *FOLDERS], check=True
    )
    options = ["-q", "-p", "no:cacheprovider", "--import-mode=importlib"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options, *FOLDERS],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
