"""The `glob` and `grep` tools, on ripgrep in the sandbox."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Annotated, NamedTuple

import trio

from dsh_hookspecs import Json
from dsh_hookspecs.approval import Permission
from dsh_hookspecs.checks import PositiveInt
from dsh_hookspecs.execution import Command, Fs, SandboxPolicy, Subprocess
from dsh_hookspecs.tools import Action
from dsh_plugins.kit import ToolCall, ToolError, ToolResult, inject, plugin, processes, tool
from dsh_plugins.kit.calls import text_of
from dsh_plugins.tools import other_forms

MAX_RAW_BYTES = 20_000_000
MAX_SHOWN_CHARS = 40_000
_MAX_NAMED_BYTES = 100_000
_IGNORED_SECONDS = 2
_NEWEST_FIRST = "--sortr=modified"
_CODE = r"(?=.*[\[(+?$])[^\\|]*"
"""Matches a pattern that may be meant as plain code, such as `a[i]` or `f(x)`."""
_BINARY_NOTE = rb"([^\0\n]*?): ([^\0\n]*binary file[^\0\n]*)\n"
_COMMON = ["--no-config", "--no-messages", "--hidden", "--null"]
_NOT_VERSION_CONTROL = [f"--glob=!{folder}/" for folder in (".git", ".hg", ".svn", ".jj")]


class _Found(NamedTuple):
    output: bytes
    complete: bool
    folder: str
    """Where the paths in the output start."""

    def names(self) -> list[str]:
        return self.output.decode(errors="surrogateescape").split("\0")[:-1]


def _describe(arguments: Json) -> Action:
    return Action("search", text_of(arguments, "pattern"), (text_of(arguments, "path") or ".",))


@plugin
class Search:
    fs: Fs = inject()
    subprocess: Subprocess = inject()
    sandbox_policy: SandboxPolicy = inject()
    max_paths: PositiveInt = 100
    max_matches: PositiveInt = 250
    timeout_ms: PositiveInt = 30_000

    @tool(concurrent=True, read_only=True, describe=_describe)
    async def glob(
        self, call: ToolCall, pattern: str, path: str = "", include_ignored: bool = False
    ) -> Annotated[ToolResult, "list[str]"]:
        """List files, newest first. A pattern without a slash matches at any depth."""
        found, names = await self._files(call, pattern, path, include_ignored)
        if not names and not include_ignored:
            with suppress(ToolError), trio.move_on_after(_IGNORED_SECONDS):
                if (await self._files(call, pattern, path, True))[1]:
                    return ToolResult(
                        "Only ignored files match. Set include_ignored to list them.", []
                    )
        return await self._listing(call, found, names, self.max_paths)

    async def _files(
        self, call: ToolCall, pattern: str, path: str, include_ignored: bool
    ) -> tuple[_Found, list[str]]:
        """Find the files that match a glob, newest first."""
        from dsh_plugins.tools.search_patterns import parse_glob

        glob, flags = parse_glob(pattern), ["--files", *["--no-ignore"] * include_ignored]
        if glob.folder:
            start = await self.fs.resolve(path or ".", call.agent.cwd)
            path = await self.fs.resolve(glob.folder, start)
            if not await self.fs.stat(path, self.sandbox_policy.for_call(call)):
                return _Found(b"", True, start), []

        def matching(found: _Found) -> list[str]:
            return [name for name in found.names() if glob.rest.fullmatch(name.removeprefix("./"))]

        # ripgrep sorts on one thread only. So it searches on all, and then sorts what it found,
        # unless that is more than a command line holds.
        found = await self._ripgrep(call, [*flags, *glob.flags], path, limit=_MAX_NAMED_BYTES)
        if not found.complete:
            found = await self._ripgrep(call, [*flags, *glob.flags, _NEWEST_FIRST], path)
        elif len(names := matching(found)) > 1:
            found = await self._run(call, ["--files", _NEWEST_FIRST, "--", *names], found.folder)
        return found, matching(found)

    async def _listing(
        self, call: ToolCall, found: _Found, names: Sequence[str], limit: int
    ) -> ToolResult:
        names = [name.encode(errors="surrogateescape").decode(errors="replace") for name in names]
        paths = [_shown(found, name, call) for name in names[:limit]]
        text = "\n".join(paths) or "No files match."
        if len(names) > len(paths):
            listing = "\n".join(names).encode()
            text += await self._overflow(f"{len(paths)} of {len(names):,} files", listing, found)
        return ToolResult(text, paths)

    @tool(concurrent=True, read_only=True, describe=_describe, normalize=other_forms.grep)
    async def grep(
        self,
        call: ToolCall,
        pattern: str,
        path: str = "",
        include: Annotated[str, "A glob, such as *.py"] = "",
        context: Annotated[int, "Lines around each match"] = 0,
        after: Annotated[int, "Lines after it"] = 0,
        ignore_case: bool = False,
        literal: bool = False,
        multiline: bool = False,
        files_only: bool = False,
        include_ignored: bool = False,
        limit: int = 0,
    ) -> Annotated[ToolResult, "list[{path, line, text}]"]:
        """Search file contents with a ripgrep regular expression."""
        from dsh_plugins.tools.search_patterns import file_flags, pattern_flags, with_alternatives

        flags = ["--line-number", "--with-filename", "--no-heading", "--no-context-separator"]
        flags += ["--max-columns=2000", "--max-columns-preview", f"--context={max(0, context)}"]
        flags += ["--crlf", "--ignore-case" if ignore_case else "--case-sensitive"]
        flags += ["--files-with-matches"] * files_only
        selection = ["--no-ignore"] * include_ignored + file_flags(include)
        flags += [f"--after-context={max(0, context, after)}", *selection]
        as_given = flags + pattern_flags(pattern, literal, multiline)
        as_text = [] if literal else flags + pattern_flags(pattern, True, False)
        found, note = await self._search(call, pattern, path, as_given, as_text)
        has_match = bool(found.output)
        if not (has_match or literal) and (either := with_alternatives(pattern)):
            with suppress(ToolError):
                again = flags + pattern_flags(either, False, multiline)
                found = await self._ripgrep(call, again, path)
                note = f"(No match for a literal |. As {either}:)\n" * bool(found.output)
        if not found.output and include:
            note = await self._note_if_no_file(call, selection, path)
        limit = min(limit, self.max_matches) if limit > 0 else self.max_matches
        if files_only:
            result = await self._listing(call, found, sorted(found.names()), limit)
            result = result._replace(value=[{"path": path} for path in result.value])
        else:
            result = await self._matches(call, found, limit)
        # A script does not read the note, so it gets no matches of another pattern than its own.
        return result._replace(text=note + result.text, value=result.value if has_match else [])

    async def _note_if_no_file(self, call: ToolCall, selection: list[str], path: str) -> str:
        """Say if no file was searched, since "No matches" would mean that the text is absent."""
        files = await self._ripgrep(call, ["--files", *selection], path, limit=0)
        if files.output or not files.complete:
            return ""
        return (
            "(include matches no file, so nothing was searched. A glob with a slash starts in"
            f" {files.folder}, and ignored files need include_ignored.)\n"
        )

    async def _search(
        self, call: ToolCall, pattern: str, path: str, flags: list[str], as_text: list[str]
    ) -> tuple[_Found, str]:
        """Search, and if code such as `a[i]` finds nothing as a pattern, search for it as text."""
        found, failure = _Found(b"", True, path), None
        try:
            found = await self._ripgrep(call, flags, path)
        except ToolError as error:
            if error.code != "SEARCH_INVALID_PATTERN":
                raise
            failure = error
        may_be_code = as_text and not found.output and (failure or re.fullmatch(_CODE, pattern))
        if may_be_code and (plain := await self._ripgrep(call, as_text, path)).output:
            return plain, "(No match as a regular expression. As plain text:)\n"
        if failure:
            raise failure
        return found, ""

    async def _matches(self, call: ToolCall, found: _Found, limit: int) -> ToolResult:
        files: dict[str, list[str]] = {}
        matches: list[Json] = []
        size = position = 0
        for name, line, end in _records(found.output):
            if len(matches) >= limit or size >= MAX_SHOWN_CHARS:
                break
            name, position = _shown(found, name, call), end
            size += len(line) + (0 if name in files else len(name))
            files.setdefault(name, []).append(line)
            number, _, content = line.partition(":")
            if number.isdigit():
                matches.append({"path": name, "line": int(number), "text": content})
        text = "\n\n".join("\n".join([name, *lines]) for name, lines in sorted(files.items()))
        if position < len(found.output):
            listing = found.output.replace(b"\0", b":")
            text += await self._overflow(f"the first {len(matches)} matches", listing, found)
        return ToolResult(text or "No matches.", matches)

    async def _ripgrep(
        self, call: ToolCall, flags: Sequence[str], path: str, limit: int = MAX_RAW_BYTES
    ) -> _Found:
        from dsh_plugins.kit.repositories import git_entry

        root = await self.fs.resolve(path or ".", call.agent.cwd)
        policy = self.sandbox_policy.for_call(call)
        if (info := await self.fs.stat(root, policy)) is None:
            from dsh_plugins.tools.listings import not_found

            raise await not_found(call, root, policy)
        if info.kind == "other":
            raise ToolError(f"{root} is neither a file nor a folder.", "FS_NOT_FOUND")
        folder, target = (root, ".") if info.kind == "folder" else posixpath.split(root)
        skipped = [*_NOT_VERSION_CONTROL, *await self._secret_exclusions(call, root)]
        if not await git_entry(self.fs, folder, policy):  # ripgrep would not read a .gitignore
            skipped += ["--no-require-git", "--no-ignore-parent"]
        found = await self._run(call, [*flags, *skipped, "--", target], folder, limit)
        permission = call.agent.ctx.get(Permission)
        if permission and (is_unreadable := await permission.unreadable(call)):
            names_only = "--files" in flags or "--files-with-matches" in flags
            return _without(found, is_unreadable, names_only=names_only)
        return found

    async def _secret_exclusions(self, call: ToolCall, root: str) -> list[str]:
        """Make flags that skip secret paths, since Landlock hides their content but not names."""
        policy, prefix = self.sandbox_policy.for_call(call), f"{root.rstrip('/')}/"
        if policy.mode == "danger-full-access" or prefix.startswith(f"{policy.workspace}/"):
            return []
        secrets = [await self.fs.resolve(secret, policy.workspace) for secret in policy.secrets]
        below = [secret.removeprefix(prefix) for secret in secrets if secret.startswith(prefix)]
        return ["--glob=!/" + re.sub(r"[][*?{}\\]", r"\\\g<0>", path) for path in below]

    async def _run(
        self, call: ToolCall, arguments: Sequence[str], folder: str, limit: int = MAX_RAW_BYTES
    ) -> _Found:
        policy = self.sandbox_policy.for_call(call)
        if not f"{folder}/".startswith(f"{policy.workspace}/"):
            policy = policy.for_browsing(folder)
        argv = [self.subprocess.program("rg"), *_COMMON, *arguments]
        output, errors = bytearray(), bytearray()

        async def keep(chunk: bytes) -> None:
            output.extend(chunk)
            if len(output) > limit:
                enough.cancel()

        async def keep_errors(chunk: bytes) -> None:
            errors.extend(chunk[: 2000 - len(errors)])

        with trio.CancelScope() as enough:
            seconds = self.timeout_ms / 1000
            command = Command(argv, folder)
            exit = await processes.run(self.subprocess, command, policy, keep, keep_errors, seconds)
            if exit.timed_out:
                raise ToolError(f"the search took over {seconds:g} s. Narrow it.", "SEARCH_ABORTED")
            # Code 2 without a message only means that some file was unreadable.
            if exit.code not in (0, 1) and (errors or exit.code != 2):
                problem = errors.decode(errors="replace").strip() or f"exit code {exit.code}"
                invalid = "regex" in problem or "glob" in problem
                raise ToolError(problem, "SEARCH_INVALID_PATTERN" if invalid else "SEARCH_FAILED")
        return _Found(bytes(output), not enough.cancel_called, folder)

    async def _overflow(self, shown: str, listing: bytes, found: _Found) -> str:
        async with self.fs.scratch_file("search") as file:
            await file.write(listing)
        saved = "All" if found.complete else "The search was stopped early. More"
        return f"\n\n(Showing {shown}. {saved}, relative to {found.folder}: {file.path})"


def _without(found: _Found, is_unreadable: Callable[[str], bool], *, names_only: bool) -> _Found:
    """Drop the files that a rule keeps the agent from reading."""
    if names_only:
        ends = re.finditer(rb"([^\0]*)\0", found.output)
        records = ((name[1].decode(errors="replace"), name.end()) for name in ends)
    else:
        records = ((name, end) for name, _, end in _records(found.output))
    kept, start = bytearray(), 0
    for name, end in records:
        if not is_unreadable(posixpath.normpath(posixpath.join(found.folder, name))):
            kept += found.output[start:end]
        start = end
    return found._replace(output=bytes(kept))


def _records(output: bytes) -> Iterator[tuple[str, str, int]]:
    """Yield each file name and line, with the record's end. A name may hold a line break."""
    note, line = re.compile(_BINARY_NOTE), re.compile(rb"([^\0]*)\0(.*)\n")
    end = 0
    while record := note.match(output, end) or line.match(output, end):
        name, text = (part.decode(errors="replace") for part in record.groups())
        end = record.end()
        yield name, text.removesuffix("\r"), end


def _shown(found: _Found, name: str, call: ToolCall) -> str:
    return posixpath.normpath(posixpath.join(found.folder, name)).removeprefix(f"{call.agent.cwd}/")
