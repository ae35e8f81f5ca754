"""Records which of the user's Claude Code and Codex hook files may run in dsh."""

from collections.abc import Mapping
from pathlib import Path

from dsh_plugins.bridges.documents import changing_document, read_document

IGNORED = "ignored"


class Consent:
    """A file in the harness's home, with the digest of each trusted file's hooks."""

    def __init__(self, home: Path, *, everything: bool = False) -> None:
        self._path, self._everything = home / "hooks-trust.json", everything
        self._records = read_document(self._path)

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
        with changing_document(self._path) as records:
            records |= {str(path): verdict for path, verdict in verdicts.items()}
