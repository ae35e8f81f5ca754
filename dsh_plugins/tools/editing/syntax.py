"""Reports a syntax error that a change has brought into a file."""

import posixpath
import re
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress

from dsh_hookspecs.errors import DshError
from dsh_hookspecs.execution import Command, SandboxPolicy, Subprocess
from dsh_plugins.kit import ToolCall

_MAX_BYTES = 1_000_000
_MAX_YAML_BYTES = 200_000
_MAX_CHARS = 800
_SECONDS = 3
_NOT_INSTALLED = (126, 127)


def _python(data: bytes) -> str | None:
    import ast

    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(data)
    except SyntaxError as error:
        version = "{}.{}".format(*sys.version_info)
        return f"line {error.lineno}: {error.msg} (by Python {version})\n{error.text or ''}"
    return None


def _json(data: bytes) -> str | None:
    import json

    text = data.decode("utf-8-sig", "replace")
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        # Many settings files allow comments, which no parser here understands.
        has_comment = text.startswith(("//", "/*"), error.pos)
        return None if has_comment else f"line {error.lineno}: {error.msg}"
    return None


def _toml(data: bytes) -> str | None:
    import tomllib

    try:
        tomllib.loads(data.decode("utf-8-sig", "replace"))
    except tomllib.TOMLDecodeError as error:
        return str(error)
    return None


def _yaml(data: bytes) -> str | None:
    import yaml

    if len(data) > _MAX_YAML_BYTES or re.search(rb"(?m)^\s*\{[{%]", data):  # a template
        return None
    try:
        for _ in yaml.parse(data, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            pass
    except yaml.YAMLError as error:
        return " ".join(re.sub(r'in "<[^"]*>",', "at", str(error)).split())
    return None


_PARSERS: dict[str, Callable[[bytes], str | None]] = {".py": _python, ".pyi": _python}
_PARSERS |= {".json": _json, ".ipynb": _json, ".toml": _toml, ".yaml": _yaml, ".yml": _yaml}

# Each reads the text from its input and runs none of it. The text is fine if one of them says so.
_MODULE, _COMMON_JS = "node --check --input-type=module", "node --check --input-type=commonjs"
_TYPESCRIPT = (
    "node --no-warnings -e try{require('module').stripTypeScriptTypes?.(fs.readFileSync(0,'utf8'))}"
    "catch(e){if(/INVALID_TYPESCRIPT/.test(e.code)){console.error(e.stack);process.exit(1)}}"
)
_PROGRAMS = {
    ".sh": ["bash -O extglob -n"],
    ".bash": ["bash -O extglob -n"],
    ".js": [_MODULE, _COMMON_JS],
    ".mjs": [_MODULE],
    ".cjs": [_COMMON_JS],
    ".ts": [_TYPESCRIPT],
    ".go": ["gofmt -l"],
    ".rs": ["rustfmt --edition=2021"],
    ".rb": ["ruby -c"],
    ".php": ["php -l"],
}


async def new_error(call: ToolCall, path: str, before: bytes | None, after: bytes) -> str | None:
    """Describe the first syntax error of a file, unless it had one before the change."""
    extension = posixpath.splitext(path)[1].lower()
    if len(after) > _MAX_BYTES or not (error := await _error(call, extension, after)):
        return None
    if before is not None and await _error(call, extension, before):
        return None
    if before is None and extension == ".js" and "Unexpected token '<'" in error:  # JSX
        return None
    return error.strip()[:_MAX_CHARS]


async def _error(call: ToolCall, extension: str, data: bytes) -> str | None:
    if parser := _PARSERS.get(extension):
        with suppress(RecursionError, MemoryError, ValueError):
            return parser(data)
    ctx, errors = call.agent.ctx, list[str]()
    for line in _PROGRAMS.get(extension, ()):
        if (subprocess := ctx.get(Subprocess)) is None:
            return None
        try:
            done = await subprocess.run(
                Command(line.split(), call.agent.cwd),
                ctx.require(SandboxPolicy).for_agent(call.agent),
                input=data.decode("utf-8-sig", "replace"),
                timeout=_SECONDS,
                max_bytes=4 * _MAX_BYTES,
            )
        except DshError:  # the change is made, and a check that cannot run says nothing about it
            return None
        if done.code <= 0 or done.timed_out or done.code in _NOT_INSTALLED:
            return None
        errors.append(re.sub(r"(?m)^(    at .*|Node\.js v.*|)\n", "", done.stderr + done.stdout))
    # A program that cannot start, such as a version manager's stub, names no line.
    return next((text for text in errors if re.search(r"(line |:)\d+", text)), None)
