"""Turns a conversation of Claude Code or Codex into a session that dsh can continue."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path

from dsh_hookspecs import events
from dsh_hookspecs.agents import TurnEnd
from dsh_hookspecs.messages import Block, CallBlock, Message, ResultBlock, TextBlock
from dsh_hookspecs.sessions import Session, Sessions
from dsh_hookspecs.setups import OtherSession
from dsh_plugins.bridges.claude_code import sessions as claude_code
from dsh_plugins.bridges.codex import sessions as codex
from dsh_plugins.bridges.documents import map_texts, texts
from dsh_plugins.bridges.setups.conversations import Utterance, records
from dsh_plugins.kit import ConfigError, Context, json
from dsh_plugins.kit.project_secrets import ProjectSecrets
from dsh_plugins.kit.redaction import redacted

_NOTE = (
    "The conversation so far was held in {product}, and is continued in another program."
    " Use only the tools that you have now, and read a file again before you change it."
)


def other_sessions(ctx: Context, folder: str) -> Iterator[OtherSession]:
    """Yield a folder's conversations, newest first. Each is read only when it is asked for."""
    for path in _files(ctx, folder):
        try:
            product, said = _read(path)
        except ConfigError as error:
            ctx.notice(f"a conversation is left out: {error}")
            continue
        if title := next((each.text for each in said if each.speaker == "user"), ""):
            title = " ".join(redacted(ctx, title).split())[:80]
            yield OtherSession(product, path.stem[-36:], str(path), path.stat().st_mtime, title)


def import_session(ctx: Context, folder: str, source: str) -> str:
    path = _choose(ctx, folder, source)
    product, said = _read(path)
    if not any(each.speaker == "model" for each in said):
        raise ConfigError(f"{path} holds no conversation of Claude Code or Codex. Check the path.")
    if damaged := sum(not record for record in records(path)):
        ctx.notice(f"{path} has lines that are not valid JSON ({damaged}). They are left out.")
    secrets = ProjectSecrets(folder, folder, ctx.launch.env, _named_paths(said, folder))
    session = ctx.require(Sessions).create(folder, origin="import")
    try:
        _write(session, said, product, lambda text: redacted(ctx, secrets.masked(text)))
    finally:
        session.close()
    return session.id


def _files(ctx: Context, folder: str) -> list[Path]:
    found = [*claude_code.files(ctx.launch, folder), *codex.files(ctx.launch, folder)]
    return sorted(filter(os.path.isfile, found), key=os.path.getmtime, reverse=True)


def _choose(ctx: Context, folder: str, source: str) -> Path:
    advice = "`dsh session import --list` shows those of this folder."
    if not source:
        if newest := next(other_sessions(ctx, folder), None):
            return Path(newest.path)
        raise ConfigError(f"neither Claude Code nor Codex has a conversation in {folder}.")
    if os.path.lexists(path := Path(folder, source)) or "/" in source:
        return path
    found = [path for path in _files(ctx, folder) if path.stem[-36:].startswith(source)]
    if len(found) != 1:
        raise ConfigError(f"{len(found)} conversations have an id like {source!r}. {advice}")
    return found[0]


def _read(path: Path) -> tuple[str, list[Utterance]]:
    reader = codex if "payload" in next(filter(None, records(path)), {}) else claude_code
    return reader.NAME, _joined(reader.read(path))


def _named_paths(said: Sequence[Utterance], folder: str) -> Iterator[str]:
    """Yield each argument of a call, and each word in one, as a path."""
    values = (value for each in said for call in each.calls for value in call.arguments.values())
    given = [text for value in values for text in texts(value)]
    words = {*given, *re.split(r"[\s;|&<>()='\"]+", " ".join(given))}
    return (os.path.join(folder, word) for word in words)


def _write(
    session: Session, said: Sequence[Utterance], product: str, clean: Callable[[str], str]
) -> None:
    """Log the messages as turns and steps. Calls get new ids, which every provider accepts."""
    turn = step = 0
    numbers, author = count(1), f"{product.lower().replace(' ', '-')}/imported"
    for each in said:
        if not turn or (each.speaker == "user" and step):
            session.end_turn(TurnEnd("completed"))
            session.log(events.TurnStarted(turn=(turn := turn + 1)))
            step = 0
        text = clean(each.text)
        if each.speaker != "model":
            source = "user" if each.speaker == "user" else "import"
            session.append_message(Message.user(text, source))
            continue
        session.log(events.StepStarted(turn=turn, step=(step := step + 1)))
        calls = [
            CallBlock(
                f"imported_{next(numbers)}",
                re.sub(r"[^\w-]", "_", call.name, flags=re.ASCII)[:64] or "tool",
                json.dumps(map_texts(call.arguments, clean)).decode(),
            )
            for call in each.calls
        ]
        blocks: tuple[Block, ...] = (TextBlock(text), *calls) if text else (*calls,)
        session.append_message(Message("assistant", blocks, author), turn=turn, step=step)
        for block, call in zip(calls, each.calls, strict=True):
            id, name, arguments = block.id, block.name, block.arguments
            session.log(
                events.ToolStarted(turn=turn, step=step, call_id=id, name=name, arguments=arguments)
            )
            is_lost = call.result is None
            output = "The call was interrupted." if is_lost else clean(call.result or "")
            result = ResultBlock(id, output, is_lost or call.failed)
            session.append_message(Message("tool", (result,), name), turn=turn, step=step)
        session.end_step()
    session.append_message(Message.user(_NOTE.format(product=product), "import"))
    session.end_turn(TurnEnd("completed"))


def _joined(said: Iterable[Utterance]) -> list[Utterance]:
    """Join a reply's text to the calls that follow it, and drop what is empty."""
    joined: list[Utterance] = []
    for each in (each for each in said if each.text.strip() or each.calls):
        if joined and each.speaker == joined[-1].speaker == "model" and not joined[-1].calls:
            each = each._replace(
                text="\n\n".join(filter(str.strip, [joined.pop().text, each.text]))
            )
        joined.append(each)
    return joined
