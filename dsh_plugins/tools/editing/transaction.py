"""Changes one or more files, all or none. Every change is worked out before the first is made."""

import contextlib
import posixpath
from collections.abc import Callable, Sequence
from functools import partial

import trio

from dsh_hookspecs import Json
from dsh_hookspecs.execution import FileInfo, Fs, Policy
from dsh_plugins.kit import ToolCall, ToolError, ToolResult
from dsh_plugins.kit.observations import observed
from dsh_plugins.tools import notebooks
from dsh_plugins.tools.diffs import unified_diff
from dsh_plugins.tools.editing import JOURNAL_FOLDER, encoding, syntax
from dsh_plugins.tools.editing.journal import Move, Steps, Write, recorded
from dsh_plugins.tools.editing.replacing import Edited, replaced
from dsh_plugins.tools.text_files import read_whole, require_text

_LINKS_LEFT = "Its hard links from elsewhere, such as a package store, keep the old content."


class Draft:
    """One file as it is, and as it will be."""

    def __init__(
        self, path: str, before: bytes | None = None, info: FileInfo | None = None
    ) -> None:
        self.path, self.before = path, before
        self.version = info.version if info else None
        self.links = info.links if info else 1
        self.new_version = self.version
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
        self._steps = Steps(call.agent, fs, policy)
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
        if given.endswith("/"):
            problem = f"{given} names a folder. Name a file in it; missing folders are made."
            raise ToolError(problem, "FS_NOT_REGULAR_FILE")
        path = await self._fs.resolve(given, call.agent.cwd)
        draft = self._drafts.get(path)
        draft = draft or next((d for d in self._drafts.values() if d.destination == path), None)
        if draft is None:
            draft = Draft(path)
            if await self._fs.stat(path, self._policy):
                async with self._fs.open(path, self._policy) as file:
                    data = await read_whole(file, "Change it with bash.")
                draft = Draft(path, data, file.info)
            self._drafts[path] = draft
        elif draft.entry != draft.path or draft.destination:
            problem = f"{given} is moved or removed earlier in this call. Use a second call."
            raise ToolError(problem, "INVALID_ARGS")
        if draft.version is not None:
            await call.agent.ctx.hooks.fs_write_intent(call=call, path=path, version=draft.version)
        return draft

    async def commit(self) -> dict[Draft, ToolResult]:
        """Make the changes, and return each file's result. A failure undoes the earlier ones."""
        writes, moves = list[Write](), list[Move]()
        for draft in self._drafts.values():
            before, after = draft.before, draft.after
            if notebooks.is_notebook(draft.path) and before and after is not None:
                notebooks.require_still_a_notebook(before, after)
            if after is not None and not (after == before and draft.destination):
                writes.append(Write(draft.path, before, after))
            if after is not None and draft.destination:
                moves.append(Move(draft.entry, draft.destination))
            elif after is None and before is not None:
                moves.append(Move.aside(draft.entry))
        await trio.lowlevel.checkpoint_if_cancelled()
        has_several_steps = len(writes) + len(moves) > 1 or any(m.is_removal for m in moves)
        folder = self._call.agent.ctx.launch.home / JOURNAL_FOLDER
        record = recorded(folder, self._policy.workspace, writes, moves)
        with (
            trio.CancelScope(shield=has_several_steps),
            record if has_several_steps else contextlib.nullcontext(),
        ):
            await self._make(writes, moves)
            await self._steps.finish(moves)
        return {draft: await self._result(draft) for draft in self._drafts.values()}

    async def _make(self, writes: Sequence[Write], moves: Sequence[Move]) -> None:
        made: list[tuple[Write | Move, str | None]] = []
        try:
            for write in writes:
                draft = self._drafts[write.path]
                info = await self._fs.write(write.path, write.after, self._policy, draft.version)
                made.append((write, info.version))
                draft.new_version = info.version
                if info.links < draft.links:
                    draft.notes.append(_LINKS_LEFT)
            for move in moves:
                await self._steps.move(*move)
                made.append((move, None))
        except ToolError as error:
            failures = []
            for step, version in reversed(made):
                try:
                    await self._steps.undo(step, version)
                except ToolError as failure:
                    failures.append(str(failure))
            outcome = " The other changes were undone." if made else ""
            if failures:
                outcome = f" Not all could be undone: {' '.join(failures)}"
            raise ToolError(f"{error}{outcome}", error.code) from None

    async def _result(self, draft: Draft) -> ToolResult:
        version = draft.new_version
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
