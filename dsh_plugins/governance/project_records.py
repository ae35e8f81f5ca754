"""What the user has decided for each project, in one JSON file of the harness's home."""

import fcntl
import os
from collections.abc import Callable, Mapping
from pathlib import Path

from dsh_core.files import replace_file
from dsh_plugins.kit import ConfigError

Record = dict[str, str]


class ProjectRecords:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._stamp: object = None
        self._records: dict[str, Record] = {}

    def get(self, folder: str) -> Mapping[str, str]:
        """Return a project's record as the file has it now: another process may write it."""
        try:
            status = self.path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return {}
        if (stamp := (status.st_ino, status.st_mtime_ns, status.st_size)) != self._stamp:
            self._records, self._stamp = self._read(), stamp
        return self._records.get(os.path.realpath(folder), {})

    def update(self, folder: str, change: Callable[[Record], Record]) -> None:
        import json  # unlike orjson, it keeps a folder's name that is not UTF-8

        folder = os.path.realpath(folder)
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self.path.with_suffix(".lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                records = self._read() if self.path.exists() else {}
                records[folder] = change(records.get(folder, {}))
                kept = {key: record for key, record in records.items() if record}
                replace_file(self.path, json.dumps(kept).encode())
        except OSError as error:
            raise ConfigError(f"{self.path} cannot be written: {error.strerror}.") from error

    def _read(self) -> dict[str, Record]:
        from dsh_plugins.kit.json_files import read_json

        records = read_json(self.path) or {}
        if not isinstance(records, dict) or not all(
            isinstance(record, dict) and all(isinstance(value, str) for value in record.values())
            for record in records.values()
        ):
            raise ConfigError(f"{self.path} must map folders to mappings. Fix or delete it.")
        joined: dict[str, Record] = {}
        for folder, record in records.items():  # as typed, it may have a `~` or a last slash
            joined.setdefault(os.path.normpath(os.path.expanduser(folder)), {}).update(record)
        return joined
