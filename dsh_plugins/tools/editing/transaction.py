"""Changes one or more files, all or none. Every change is worked out before the first is made."""

import os
import posixpath
from collections.abc import Awaitable, Callable
from functools import partial

import trio

from dsh_hookspecs import Json
from dsh_hookspecs.execution import Command, Fs, Policy, Subprocess
from dsh_plugins.kit import ToolCall, ToolError, ToolResult
from dsh_plugins.kit.sightings import observed
from dsh_plugins.tools import notebooks
from dsh_plugins.tools.diffs import unified_diff
from dsh_plugins.tools.editing import encoding, syntax
from dsh_plugins.tools.editing.replacing import Edited, replaced
from dsh_plugins.tools.line_reader import read_whole, require_text

_MOVE = '[ ! -e "$2" ] && [ ! -L "$2" ] && mkdir -p -- "${2%/*}/" && mv -- "$1" "$2"'


class Draft:
    """One file as it is, and as it will be."""

    def __init__(self, path: str, before: bytes | None, version: str | None) -> None:
        self.path, self.before, self.version = path, before, version
        self.after = before
        """None if the file does not exist, or is to be removed."""
        self.entry = path
        """The name to move or remove. It differs from `path` if it is a symbolic link."""
        self.destination = ""
        self.places = 0
        self.notes: list[str] = []
        self.is_seen = before is None
        """Whether the model knows all that the file will hold."""


class Transaction:
    def __init__(self, call: ToolCall, fs: Fs, policy: Policy) -> None:
        self._call, self._fs, self._policy = call, fs, policy
        self._drafts: dict[str, Draft] = {}

    async def write(self, call: ToolCall, given: str, content: str) -> Draft:
        """Create a file or replace all of it. `call` is the call that asks for just that."""
        draft = await self._open(call, given)
        before = draft.before or b""
        if notebooks.is_notebook(draft.path) and notebooks.is_view(content):
            draft.after = notebooks.written(before, content)
        else:
            draft.after = encoding.rewritten(before, content)
            if draft.after != content.encode():
                draft.notes.append("Its BOM or CRLF line ends were kept.")
        draft.is_seen = True
        return draft

    async def edit(self, call: ToolCall, given: str, old: str, new: str, everywhere: bool) -> Draft:
        """Replace text. Empty old text stands for a file that is empty or does not exist."""
        if not old and not (draft := await self._open(call, given)).after:
            is_view = notebooks.is_notebook(draft.path) and notebooks.is_view(new)
            draft.after = notebooks.written(b"", new) if is_view else new.encode()
            draft.is_seen = True
            return draft
        return await self.change(
            call, given, partial(replaced, old=old, new=new, everywhere=everywhere)
        )

    async def change(self, call: ToolCall, given: str, make: Callable[[bytes], Edited]) -> Draft:
        """Change an existing text file with a function of its bytes."""
        draft = await self._existing(call, given)
        require_text(data := draft.after or b"", draft.path)
        edited = notebooks.edited(data, make) if notebooks.is_notebook(draft.path) else make(data)
        draft.after, draft.places = edited.data, draft.places + edited.places
        draft.notes += edited.notes
        return draft

    async def remove(self, call: ToolCall, given: str) -> Draft:
        draft = await self._existing(call, given)
        entry = await self._entry(given)
        if entry != draft.path and draft.after != draft.before:
            problem = f"{given} is a link to a file that this call changes. Use a second call."
            raise ToolError(problem, "INVALID_ARGS")
        draft.after, draft.entry = None, entry
        return draft

    async def move(self, call: ToolCall, given: str, destination: str) -> Draft:
        draft = await self._existing(call, given)
        draft.entry, target = await self._entry(given), await self._entry(destination)
        if target != draft.entry:
            if target in self._drafts or await self._fs.stat(target, self._policy):
                raise ToolError(f"{target} exists, so no file can be moved there.", "FS_EXISTS")
            draft.destination = target
        return draft

    async def _entry(self, given: str) -> str:
        folder, name = posixpath.split(given)
        return posixpath.join(await self._fs.resolve(folder or ".", self._call.agent.cwd), name)

    async def _existing(self, call: ToolCall, given: str) -> Draft:
        draft = await self._open(call, given)
        if draft.after is None:
            from dsh_plugins.tools.listings import not_found

            raise await not_found(self._call, draft.path, self._policy)
        return draft

    async def _open(self, call: ToolCall, given: str) -> Draft:
        path = await self._fs.resolve(given, call.agent.cwd)
        draft = self._drafts.get(path)
        draft = draft or next((d for d in self._drafts.values() if d.destination == path), None)
        if draft is None:
            draft = Draft(path, None, None)
            if await self._fs.stat(path, self._policy):
                async with self._fs.open(path, self._policy) as file:
                    data = await read_whole(file, "Change it with bash.")
                draft = Draft(path, data, file.info.version)
            self._drafts[path] = draft
        elif draft.entry != draft.path or draft.destination:
            problem = f"{given} is moved or removed earlier in this call. Use a second call."
            raise ToolError(problem, "INVALID_ARGS")
        if draft.version is not None:
            await call.agent.ctx.hooks.fs_write_intent(call=call, path=path, version=draft.version)
        return draft

    async def commit(self) -> dict[Draft, ToolResult]:
        """Make the changes, and return each file's result. A failure undoes the earlier ones."""
        undos: list[Callable[[], Awaitable[object]]] = []
        drafts, versions, set_aside = list(self._drafts.values()), {}, list[str]()
        for draft in drafts:
            if notebooks.is_notebook(draft.path) and draft.before and draft.after is not None:
                notebooks.require_still_a_notebook(draft.before, draft.after)
        await trio.lowlevel.checkpoint_if_cancelled()
        with trio.CancelScope(shield=len(drafts) > 1):
            try:
                for draft in drafts:
                    versions[draft] = await self._write(draft, undos)
                for draft in drafts:
                    target = draft.destination
                    if draft.after is None and draft.before is not None:
                        target = f"{draft.entry.rpartition('/')[0]}/.dsh-{os.urandom(6).hex()}.tmp"
                        set_aside.append(target)
                    if target and (draft.after, draft.before) != (None, None):
                        await self._move(draft.entry, target)
                        undos.append(partial(self._move, target, draft.entry))
            except ToolError as error:
                raise await _undone(error, undos) from None
            if set_aside:
                await self._run("rm", "-f", "--", *set_aside)
        return {draft: await self._result(draft, versions[draft]) for draft in drafts}

    async def _write(
        self, draft: Draft, undos: list[Callable[[], Awaitable[object]]]
    ) -> str | None:
        if draft.after is None or (draft.after == draft.before and draft.destination):
            return draft.version
        info = await self._fs.write(draft.path, draft.after, self._policy, draft.version)
        if draft.before is None:
            undos.append(partial(self._run, "rm", "-f", "--", draft.path))
        else:
            undos.append(
                partial(self._fs.write, draft.path, draft.before, self._policy, info.version)
            )
        return info.version

    async def _move(self, source: str, target: str) -> None:
        await self._run("sh", "-c", _MOVE, "sh", source, target)

    async def _run(self, *argv: str) -> None:
        subprocess = self._call.agent.ctx.require(Subprocess)
        done = await subprocess.run(Command(argv, "/"), self._policy, timeout=30)
        if done.code or done.notices:
            cause = " ".join([*done.notices, done.stderr.strip()]) or f"{argv[-1]} exists."
            raise ToolError(f"a file could not be moved or removed: {cause}", "FS_IO")

    async def _result(self, draft: Draft, version: str | None) -> ToolResult:
        path, before, after = draft.destination or draft.path, draft.before, draft.after
        compared = [before or b"", after or b""]
        if notebooks.is_notebook(path):
            compared = [notebooks.view_or_bytes(data) for data in compared]
        is_binary = b"\0" in compared[0][:8192] and not draft.is_seen
        diff = "" if is_binary else unified_diff(*compared)
        change: Json = {"path": path, "created": before is None, "diff": diff}
        if after is None or version is None:
            change |= {"path": draft.entry, "removed": True}
            return ToolResult(f"Deleted {draft.entry}", change, meta={"change": change})
        text = f"{'Created' if before is None else 'Edited' if draft.places else 'Updated'} {path}"
        if draft.destination:
            text = f"Moved {draft.entry} to {path}" + ", and edited it" * bool(draft.places)
        lines = [text + (f" in {draft.places} places" if draft.places > 1 else ""), *draft.notes]
        if error := await syntax.new_error(self._call, path, before, after):
            lines.append(f"The change is saved, but the file now has a syntax error:\n{error}")
        earlier = None if draft.is_seen else (draft.version or "", before or b"")
        meta = {"observed": observed(path, version, after, earlier), "change": change}
        return ToolResult("\n".join(lines), change, meta=meta)


async def _undone(error: ToolError, undos: list[Callable[[], Awaitable[object]]]) -> ToolError:
    """Undo what was changed, and return the error to report."""
    failures = []
    with trio.CancelScope(shield=True):
        for undo in reversed(undos):
            try:
                await undo()
            except ToolError as failure:
                failures.append(str(failure))
    if failures:
        return ToolError(f"{error} Not all could be undone: {' '.join(failures)}", error.code)
    return ToolError(f"{error} The other changes were undone.", error.code) if undos else error
