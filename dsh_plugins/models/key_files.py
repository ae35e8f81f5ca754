"""The files that keys are kept in: the private `.credentials.yaml`, and any `.env`."""

import contextlib
import fcntl
import io
import os
import re
from pathlib import Path

import yaml

from dsh_core.files import parse_yaml, read_bytes, read_yaml, replace_file
from dsh_hookspecs import Json
from dsh_hookspecs.errors import ConfigError


def read_dotenv(path: Path) -> Json:
    if not path.is_file():  # a virtual environment is often called .env
        return {}
    from dotenv.parser import parse_stream

    text = read_bytes(path).decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise ConfigError(f"{path} is not UTF-8. Save it with that encoding.")
    return {line.key: line.value for line in parse_stream(io.StringIO(text)) if line.key}


def read_stored(path: Path) -> Json:
    if not path.is_file():
        raise ConfigError(f"{path} is not a regular file. Move it away.")
    if path.stat().st_mode & 0o077:
        raise ConfigError(f"{path} can be accessed by other users. Run: chmod 600 {path}")
    refs: Json = _document(path)["refs"]
    return refs


def write_stored(path: Path, name: str, value: str | None) -> None:
    """Change one key atomically, under a lock that keeps other writers out."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            document: Json = _document(path) if path.exists() else {"version": 1, "refs": {}}
            if value is None:
                document["refs"].pop(name, None)
            else:
                document["refs"][name] = value
            old = ""
            if path.exists():
                path.chmod(0o600)
                old = read_bytes(path).decode("utf-8-sig", errors="replace")
            replace_file(path, _rewritten(old, name, document).encode())
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        raise ConfigError(f"{path} cannot be written: {error.strerror}.") from error


def _rewritten(old: str, name: str, document: Json) -> str:
    """Change only the line of one key, since a comment may hold the only copy of another."""
    whole: str = yaml.safe_dump(document, sort_keys=False)
    comments = "".join(f"{text}\n" for text in re.findall(r"(?<!\S)#[^\r\n]*", old))
    for text in (_with_line(old, name, document["refs"].get(name)), comments + whole):
        with contextlib.suppress(ConfigError):
            read = parse_yaml(text, name).value
            if isinstance(read, dict) and read | {"refs": read.get("refs") or {}} == document:
                return text
    return whole


def _with_line(text: str, name: str, value: str | None) -> str:
    """Set or remove a key in a file that has one on each line. The caller checks the result."""
    entry = yaml.safe_dump({name: value}, width=2**30).strip() if value else ""
    if own := re.search(rf"""(?m)^( +)["']?{name}["']? *:.*?([ \t]+#.*?)?(\r?\n|\Z)""", text):
        line = own[1] + f"{entry}{own[2] or ''}".strip() + own[3]
        return text[: own.start()] + (line if line.strip() else "") + text[own.end() :]
    if block := re.search(r"(?m)^refs:.*?(\r?\n)(?: .*\n)*", text):
        indent = re.search(r"(?m)^ +(?=[^\s#])", text[block.start() :])
        line = (indent[0] if indent else "  ") + entry + block[1]
        return text[: block.end()] + (line if entry else "") + text[block.end() :]
    return text


def _document(path: Path) -> Json:
    shape = f"{path} must hold `version: 1` and `refs: {{NAME: value}}`."
    try:
        document = read_yaml(path).value or {}
    except ConfigError as error:  # the parser's own words may quote a key
        line = re.match(r":(\d+)", str(error).removeprefix(str(path)))
        problem = f"Line {line[1]} is not valid YAML" if line else "It cannot be read as YAML"
        raise ConfigError(
            f"{shape} {problem}: indent with spaces, and put keys in quotes."
        ) from None
    if not isinstance(document, dict) or (document and not document.keys() & {"version", "refs"}):
        raise ConfigError(shape)
    refs = document.get("refs") or {}
    if not isinstance(refs, dict) or not all(isinstance(v, str | None) for v in refs.values()):
        raise ConfigError(f"{shape} Put each key in quotes.")
    return {"version": 1, **document, "refs": refs}
