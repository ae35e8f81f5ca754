"""A Harbor environment for machines without Docker: this system, read-only, in bubblewrap."""

import asyncio
import contextlib
import os
import shutil
import signal
import tempfile
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities

OWN = ("app", "installed-agent", "logs", "tests", "tmp", "task-home")
INHERITED = ("PATH", "SSL_", "UV_", "PIP_")


class Local(BaseEnvironment):
    @staticmethod
    def type():
        return "local"

    @property
    def capabilities(self):
        return EnvironmentCapabilities()

    def _validate_definition(self):
        """Accept any task, since no image is built."""

    async def start(self, force_build):
        self.root = Path(tempfile.mkdtemp(prefix="harbor-local-"))
        for name in (*OWN, "logs/agent", "logs/verifier", "logs/artifacts"):
            (self.root / name).mkdir()

    async def stop(self, delete):
        # Every process that was started in here, and no other, has this variable.
        mark = f"LOCAL_ROOT={self.root}".encode()
        for file in Path("/proc").glob("[0-9]*/environ"):
            with contextlib.suppress(OSError):
                if mark in file.read_bytes().split(b"\0"):
                    os.kill(int(file.parent.name), signal.SIGKILL)
        shutil.rmtree(self.root, ignore_errors=True)

    def _outside(self, path):
        return self.root / str(path).lstrip("/")

    async def upload_file(self, source_path, target_path):
        shutil.copy(source_path, self._outside(target_path))

    async def upload_dir(self, source_dir, target_dir):
        shutil.copytree(source_dir, self._outside(target_dir), dirs_exist_ok=True)

    async def download_file(self, source_path, target_path):
        shutil.copy(self._outside(source_path), target_path)

    async def download_dir(self, source_dir, target_dir):
        shutil.copytree(self._outside(source_dir), target_dir, dirs_exist_ok=True)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        mounts = ["--dev", "/dev", "--bind", "/proc", "/proc"]
        for name in {*os.listdir("/")} - {*OWN, "dev", "proc"}:
            mounts += ["--ro-bind-try", f"/{name}", f"/{name}"]
        for name in OWN:
            mounts += ["--bind", str(self.root / name), f"/{name}"]
        mounts += ["--bind", os.environ["LOCAL_CACHE"], "/task-home/.cache"]  # shared by the trials
        inherited = {name: v for name, v in os.environ.items() if name.startswith(INHERITED)}
        inherited["LOCAL_ROOT"] = str(self.root)
        process = await asyncio.create_subprocess_exec(
            *("bwrap", *mounts, "--chdir", cwd or "/app"),
            *("bash", "-c", command),
            env={**inherited, "HOME": "/task-home", **(self._merge_env(env) or {})},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        try:
            out, err = await asyncio.wait_for(process.communicate(), timeout_sec)
        finally:
            if process.returncode is None:
                process.kill()
        return ExecResult(stdout=out.decode(), stderr=err.decode(), return_code=process.returncode)
