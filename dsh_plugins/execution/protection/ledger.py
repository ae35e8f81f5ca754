"""Lets runs that share a folder tell each other which changes to protected files are in order."""

import contextlib
import os
import time

from dsh_plugins.execution.protection.copies import content_of, status_of

_LIFETIME_SECONDS = 3600


class Ledger:
    """It holds one empty file for each change, in a folder that is closed to commands."""

    folder = ""

    def add(self, path: str, setting: object = None) -> None:
        """Vouch for a file as it is, or for a setting in it: it was allowed, or dsh restored it."""
        with contextlib.suppress(OSError):
            if self.folder:
                os.makedirs(self.folder, 0o700, exist_ok=True)
                with open(self._entry(path, setting), "wb"):
                    pass

    def has(self, path: str, setting: object = None) -> bool:
        entry = status_of(self._entry(path, setting)) if self.folder else None
        return entry is not None and time.time() - entry.st_mtime < _LIFETIME_SECONDS

    def _entry(self, path: str, setting: object) -> str:
        import hashlib

        digest = hashlib.sha256(os.fsencode(path))
        if setting:
            digest.update(f"\0{setting!a}".encode())
        elif status := status_of(path):
            digest.update(b"\0%o\0" % status.st_mode)
            for chunk in content_of(path, status):
                digest.update(chunk)
        return f"{self.folder}/{digest.hexdigest()}"
