"""Finds the files that have changed between two queries, so that a language server is told."""

from dsh_hookspecs.execution import Command, Policy, Subprocess
from dsh_plugins.kit import ToolError, json

CREATED, CHANGED, DELETED = 1, 2, 3
_MAX_BYTES = 128 * 1024 * 1024
# It runs where the server does, which may be another machine. ripgrep leaves out ignored files.
_LISTING = """
import json, os, subprocess, sys
flags = ["--no-config", "--no-messages", "--files", "--null"]
names = subprocess.run([sys.argv[1], *flags], stdout=subprocess.PIPE).stdout.split(b"\\0")
versions = {}
for name in names:
    try:
        status = os.stat(name)
        versions[name.decode()] = hash((status.st_ino, status.st_ctime_ns, status.st_size))
    except (OSError, UnicodeError):
        pass
print(json.dumps(versions, indent=0))
"""


class FileChanges:
    def __init__(self, subprocess: Subprocess, policy: Policy) -> None:
        self._subprocess, self._policy = subprocess, policy
        self._versions: dict[str, int] = {}

    async def since_last_call(self) -> list[tuple[str, int]]:
        """Return each file that differs now, with the protocol's number for how."""
        program, root = self._subprocess.program, self._policy.workspace
        command = Command([program("python"), "-I", "-S", "-c", _LISTING, program("rg")], root)
        done = await self._subprocess.run(command, self._policy, max_bytes=_MAX_BYTES)
        try:
            old, new = self._versions, json.loads(done.stdout.encode())
        except ValueError:
            problem = f"the workspace's files could not be listed: {done.stderr[-300:]}"
            raise ToolError(problem, "LSP_FAILED") from None
        self._versions = new
        changes = [(name, DELETED) for name in old.keys() - new.keys()]
        for name, version in new.items():
            if old.get(name) != version:
                changes.append((name, CHANGED if name in old else CREATED))
        return [(f"{root}/{name}", how) for name, how in changes]
