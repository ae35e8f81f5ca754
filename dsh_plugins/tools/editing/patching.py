"""Runs a patch, and presents it to rules, guards and apps as edits and writes of single files."""

from collections.abc import Iterator, Sequence
from functools import partial

from dsh_hookspecs import Json, events
from dsh_hookspecs.execution import Fs, Policy
from dsh_plugins.kit import ToolCall, ToolError, ToolResult
from dsh_plugins.kit.patches import FilePatch
from dsh_plugins.tools.editing.hunks import patched
from dsh_plugins.tools.editing.transaction import Draft, Transaction


def parts_of(file: FilePatch) -> Iterator[tuple[str, Json]]:
    """Yield the calls that one file's patch amounts to. Removing a file is like emptying it."""
    if file.action != "update" or file.move_to:
        yield "write", {"file_path": file.path, "content": file.content}
    if file.move_to:
        yield "write", {"file_path": file.move_to, "content": ""}
    for hunk in file.hunks:
        texts = {"old_string": "\n".join(hunk.old), "new_string": "\n".join(hunk.new)}
        yield "edit", {"file_path": file.move_to or file.path, **texts}


async def apply(call: ToolCall, files: Sequence[FilePatch], fs: Fs, policy: Policy) -> ToolResult:
    """Apply a patch, all or none."""
    transaction, drafts = Transaction(call, fs, policy), list[Draft]()
    for file in files:
        try:
            drafts.append(await _add_to(transaction, call, file))
        except ToolError as error:
            raise ToolError(f"no file was changed. {file.path}: {error}", error.code) from None
    results = await transaction.commit()
    parts: list[ToolResult] = []
    for file, draft in zip(files, drafts, strict=True):
        result, count = results[draft], len(list(parts_of(file)))
        if draft.destination:
            gone = {"path": draft.entry, "created": False, "diff": "", "removed": True}
            parts.append(ToolResult(result.text, gone, meta={"change": gone}))
        parts += [result] * (count - bool(draft.destination))
    changes = [result.value for result in results.values()]
    if len(results) == 1:
        return result._replace(value=changes, parts=tuple(parts))
    _log_each_file(call, list(results.values()))
    text = "\n".join(result.text for result in results.values())
    return ToolResult(text, changes, parts=tuple(parts))


async def _add_to(transaction: Transaction, call: ToolCall, file: FilePatch) -> Draft:
    if file.action == "add":
        ((name, arguments),) = parts_of(file)
        write = call._replace(name=name, arguments=arguments)
        return await transaction.write(write, file.path, file.content)
    # Only a call that replaces a file's text blindly needs an earlier read of it.
    texts = {"old_string": "", "new_string": ""}
    edit = call._replace(name="edit", arguments={"file_path": file.path, **texts})
    if file.action == "delete":
        return await transaction.remove(edit, file.path)
    if file.hunks:
        draft = await transaction.change(edit, file.path, partial(patched, hunks=file.hunks))
    return await transaction.move(edit, file.path, file.move_to) if file.move_to else draft


def _log_each_file(call: ToolCall, results: Sequence[ToolResult]) -> None:
    """Log each file as an inner call, since the apps draw one diff for a call."""
    log = call.agent.session.log
    for number, result in enumerate(results, 1):
        inner: Json = {"call_id": f"{call.id}:{number}", "parent_call_id": call.id, "name": "edit"}
        log(events.ScriptCallStarted(**inner, arguments={"file_path": result.value["path"]}))
        log(events.ScriptCallEnded(**inner, text=result.text, meta=result.meta))
