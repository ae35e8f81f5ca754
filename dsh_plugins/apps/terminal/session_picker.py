"""Lets the user choose one of the folder's stored sessions, with a preview of its end."""

import time
from collections import deque
from functools import partial

import trio

from dsh_core.wording import counted
from dsh_hookspecs.conversations import Conversations
from dsh_hookspecs.items import MessageItem, TurnItem
from dsh_hookspecs.session_query import SessionQuery, Summary
from dsh_hookspecs.sessions import SessionInfo, Sessions
from dsh_hookspecs.terminal import Option, Terminal, Text
from dsh_plugins.apps.terminal import text
from dsh_plugins.apps.terminal.text import BOLD, DIM
from dsh_plugins.kit import Agent, Context
from dsh_plugins.kit.transcript import Transcript

_MAX_SESSIONS = 500
_PREVIEW_ROWS = 6


async def other_sessions(ctx: Context) -> list[Summary]:
    live, query = ctx.require(Conversations).live, ctx.require(SessionQuery)
    listed = await query.list(str(ctx.launch.cwd), limit=_MAX_SESSIONS)
    return [summary for summary in listed if summary.info.id not in live]


async def pick_session(ctx: Context) -> str | None:
    terminal = ctx.require(Terminal)
    if not (found := await other_sessions(ctx)):
        terminal.show([[(DIM, "This folder has no other session.")]])
        return None
    options = [
        Option(
            summary.title.partition("<file path=")[0] or summary.info.id,
            f"{_when(summary)} · {counted(summary.turns, 'turn')}",
            preview=partial(_preview, ctx.require(Sessions), summary.info),
        )
        for summary in found
    ]
    choice = await terminal.choose("Which session?", options)
    return None if choice is None else found[choice].info.id


async def complete_session(agent: Agent, earlier: str) -> list[Option]:
    found = [] if earlier else await other_sessions(agent.ctx)
    return [Option(summary.info.id, summary.title) for summary in found]


def _when(summary: Summary) -> str:
    minutes = int(time.time() - summary.updated_at / 1000) // 60
    if minutes >= 24 * 60:
        return time.strftime("%Y-%m-%d", time.localtime(summary.updated_at / 1000))
    if minutes >= 60:
        return f"{minutes // 60} h ago"
    return f"{minutes} min ago" if minutes > 0 else "just now"


async def _preview(sessions: Sessions, info: SessionInfo) -> list[Text]:
    transcript = await trio.to_thread.run_sync(
        lambda: Transcript(sessions.read(info)), abandon_on_cancel=True
    )
    rows = deque[Text](maxlen=_PREVIEW_ROWS)
    for item in transcript.active_items():
        if isinstance(item, MessageItem) and item.kind == "user":
            rows.append([(BOLD, f"> {text.one_line(text.typed_part(item.message)[0])}")])
        elif isinstance(item, TurnItem) and item.answer:
            rows.append(text.one_line(item.answer))
    return list(rows)
