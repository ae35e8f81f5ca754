"""Translates the arguments that models learned in other harnesses into those of our tools.

Each function is the `normalize` of a tool. It runs after synonyms have been replaced.
"""

import re
import shlex

from dsh_hookspecs import Json

_LONGEST_TIMEOUT_IN_SECONDS = 999
"""Some harnesses count `timeout` in seconds and others in milliseconds. Its size tells which."""
_CODEX_SHELL_OPTIONS = ("login", "yield_time_ms", "max_output_tokens", "prefix_rule")
_CODEX_PERMISSIONS = {"require_escalated": "danger-full-access", "use_default": None}


def command(arguments: Json) -> Json:
    """Accept a command as a list of words, and drop options that only tune Codex's own shell."""
    given = {key: value for key, value in arguments.items() if key not in _CODEX_SHELL_OPTIONS}
    match given.get("command"):
        case [str(line)]:
            given["command"] = line
        case ["bash" | "/bin/bash" | "sh" | "/bin/sh", "-c" | "-lc", str(line)]:
            given["command"] = line
        case list(words):
            given["command"] = shlex.join(words)
    return given


def shell(arguments: Json) -> Json:
    """Accept other spellings of a command, of its time limit and of a wish for more access."""
    given = command(arguments)
    if "timeout" in given and "timeout_ms" not in given:
        timeout = float(given.pop("timeout") or 0)
        given["timeout_ms"] = timeout * 1000 if timeout <= _LONGEST_TIMEOUT_IN_SECONDS else timeout
    if (wanted := given.get("sandbox_permissions")) in _CODEX_PERMISSIONS:
        given["sandbox_permissions"] = _CODEX_PERMISSIONS[wanted]
    if given.pop("dangerouslyDisableSandbox", False) is True:
        given["sandbox_permissions"] = "danger-full-access"
        given.setdefault("justification", given.get("description", ""))
    return given


def job_output(arguments: Json) -> Json:
    """Accept the `block` and `timeout` of Claude Code."""
    names = {"block": "wait", "timeout": "timeout_ms"}
    return {names.get(key, key): value for key, value in arguments.items()}


def read(arguments: Json) -> Json:
    """Accept a range of lines in place of an offset and a limit."""
    given = dict(arguments)
    if "view_range" in given:
        given["offset"], given["end_line"] = given.pop("view_range")
    if (name := next((key for key in ("end_line", "endLine") if key in given), None)) is not None:
        last, first = int(given.pop(name) or -1), given.get("offset") or 1
        given.setdefault("limit", last - first + 1 if last >= first else None)
    return given


def edit(arguments: Json) -> Json:
    """Bring one edit into the plain form, and several into `edits`."""
    given = dict(arguments)
    if given.get("expected_replacements") in (1, "1"):  # Gemini's way to ask for the default
        del given["expected_replacements"]
    edits = [
        {key: value for key, value in edit.items() if value is not None}
        for edit in given.pop("edits", None) or ()
    ]
    if not edits:
        return given
    plain = {key: given.pop(key) for key in ("old_string", "new_string") if key in given}
    if any(plain.values()) and not any(plain.items() <= edit.items() for edit in edits):
        edits.insert(0, plain)
    paths = {part.get(key) for part in (given, *edits) for key in ("file_path", "path")} - {None}
    if len(paths) == 1:
        given["file_path"] = paths.pop()
        edits = [{k: v for k, v in e.items() if k not in ("file_path", "path")} for e in edits]
    is_single = len(edits) == 1 and "file_path" not in edits[0]
    return given | edits[0] if is_single else given | {"edits": edits}


def patch(arguments: Json) -> Json:
    """Accept the patch under the name that hooks of Codex give it."""
    return {"patch" if key == "command" else key: value for key, value in arguments.items()}


def grep(arguments: Json) -> Json:
    """Accept the flags and output modes of Claude Code's search."""
    names = {"-i": "ignore_case", "-C": "context", "-A": "after"}
    given = {names.get(key, key): value for key, value in arguments.items() if key != "-n"}
    if "-B" in given:
        given["context"] = max(int(given.get("context") or 0), int(given.pop("-B") or 0))
    if given.get("output_mode") in ("content", "files_with_matches", "count"):
        given.setdefault("files_only", given.pop("output_mode") != "content")
    if isinstance(given.get("case_sensitive"), bool):
        given.setdefault("ignore_case", not given.pop("case_sensitive"))
    if isinstance(globs := given.get("include"), list):
        given["include"] = ",".join(globs)
    if "include" not in given and re.fullmatch(r"\w+", given.get("type", "")):
        given["include"] = f"type:{given.pop('type')}"
    return given
