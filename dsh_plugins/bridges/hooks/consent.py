"""Records which of the user's Claude Code and Codex hook files may run in dsh."""

from collections.abc import Mapping
from pathlib import Path

from dsh_core.files import replace_file
from dsh_plugins.kit import ConfigError, json
from dsh_plugins.kit.json_files import read_json

IGNORED = "ignored"


class Consent:
    """A file in the harness's home, with the digest of each trusted file's hooks."""

    def __init__(self, home: Path, *, everything: bool = False) -> None:
        self._path, self._everything = home / "hooks-trust.json", everything
        records = read_json(self._path) if self._path.exists() else None
        if not isinstance(records, dict | None):
            raise ConfigError(f"{self._path} is damaged. Delete it, and run `dsh hooks trust`.")
        self._records: dict[str, str] = records or {}

    def was_given(self, path: Path) -> bool:
        record = self._records.get(str(path))
        return record != IGNORED and (self._everything or record is not None)

    def state(self, path: Path, digest: str) -> str:
        record = self._records.get(str(path))
        if record == IGNORED:
            return IGNORED
        return "trusted" if self._everything or record == digest else "untrusted"

    def record(self, verdicts: Mapping[Path, str]) -> None:
        """Store for each file the digest that is trusted, or `IGNORED`."""
        self._records |= {str(path): verdict for path, verdict in verdicts.items()}
        replace_file(self._path, json.dumps(self._records))
