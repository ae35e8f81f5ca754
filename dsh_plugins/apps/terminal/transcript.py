"""Draws a session's events."""

import itertools
from collections.abc import Sequence

from dsh_core.wording import describe
from dsh_hookspecs import Json
from dsh_hookspecs.codec import decode_message
from dsh_hookspecs.events import Event
from dsh_hookspecs.messages import ReasoningBlock
from dsh_plugins.apps.terminal import text
from dsh_plugins.apps.terminal.markdown import MarkdownStream
from dsh_plugins.apps.terminal.screen import Screen
from dsh_plugins.apps.terminal.text import ACCENT, BAD, DIM, GOOD, WARN, Line
from dsh_plugins.kit import Agent
from dsh_plugins.kit.calls import arguments_of, subject_of
from dsh_plugins.kit.rewinds import standing

_OUTPUT_ROWS = 4
_DIFF_ROWS = 40
_SAID_ROWS = 20
_SAID_CHARS = 4000
_REPLAYED_TURNS = 3
_REPLAYED_EVENTS = 300
_TODO_MARKS = {"completed": (DIM, "✓"), "in_progress": (ACCENT, "▸"), "pending": ("", "○")}
_INDENT = "    "


class Transcript:
    def __init__(self, screen: Screen, agent: Agent) -> None:
        self._screen, self._agent = screen, agent
        self._stream = MarkdownStream()
        self._streamed = self._continues = self._after_call = False
        self._thought: list[str] = []
        self._calls: dict[str, tuple[str, Json]] = {}
        self._folded = ""

    def replay(self) -> None:
        """The end of a resumed session."""
        events = standing(self._agent.session.events)[-_REPLAYED_EVENTS:]
        starts = [index for index, event in enumerate(events) if event.type == "turn/start"]
        if events and self._agent.resumed:
            self._note(f"Going on with the session {self._agent.id}.", DIM)
        for event in events[starts[-_REPLAYED_TURNS:][0] if starts else 0 :]:
            self.draw(event)

    def expand(self) -> None:
        self._show(text.lines(self._folded or "Nothing is folded.", DIM, _INDENT))

    def draw(self, event: Event) -> None:
        data, screen = event.data, self._screen
        match event.type:
            case "assistant/chunk":
                self._deltas(data["deltas"])
            case "assistant/message" if "replaces" not in data:
                self._reply(data)
            case "user/message" if data["message"]["source"] == "user":
                self._said(decode_message(data["message"]).text)
            case "step/start":
                screen.activity = "Waiting for the model"
            case "tool/call" | "tool/code-dispatch-start":
                self._calls[data["callId"]] = data["name"], arguments_of(data["arguments"])
                screen.activity = f"{data['name']} {_subject(self._calls[data['callId']][1])}"[:60]
            case "tool/result" if "replaces" not in data:
                result = data["message"]["content"][0]
                self._result(result["callId"], data["message"]["source"], result["text"], data)
            case "tool/code-dispatch":
                self._result(data["callId"], data["name"], data["text"], data)
            case "todo/write":
                marks = [(*_TODO_MARKS[todo["status"]], todo["content"]) for todo in data["todos"]]
                self._show([r for s, mark, t in marks for r in text.lines(f"{mark} {t}", s, "  ")])
            case "turn/end":
                self._commit(self._stream.finish())
                self._streamed, self._thought = False, []
                reason = data["reason"]
                self._note(_ending(reason), WARN if reason["kind"] == "aborted" else BAD)
            case "llm/retry":
                wait = f"Trying again in {data['delayMs'] / 1000:.1f} s"
                self._note(f"{wait}: {data['failure']['message']}", WARN)
            case "compaction/start":
                screen.activity = "Shortening the conversation"
            case "compaction/end" if "error" not in data:
                self._note(f"The conversation was shortened to {data['tokens']:,} tokens.", DIM)
            case "goal/change" if data["operation"] == "round":
                self._note(f"Working on the goal: {data['goal']['objective'][:200]}", DIM)
            case "subagent/end":
                self._note(f"A subagent has ended: {data['reason']['kind']}.", DIM)
        screen.refresh()

    def _deltas(self, deltas: Sequence[Sequence[str]]) -> None:
        for kind, run in itertools.groupby(deltas, key=lambda delta: delta[0]):
            piece = "".join(part for _, part in run)
            if kind == "reasoning":
                self._thought.append(piece)
                self._screen.activity = "Thinking"
            elif kind == "text":
                self._fold_thought()
                self._streamed, self._screen.activity = True, "Writing"
                self._commit(self._stream.feed(piece))
            elif kind == "call":
                self._screen.activity = "Writing a call"
            else:
                if self._streamed:
                    self._note("That reply broke off, and is discarded.", WARN)
                self._stream, self._streamed, self._thought = MarkdownStream(), False, []
                self._commit([])

    def _reply(self, data: Json) -> None:
        message = decode_message(data["message"])
        if not self._streamed:
            self._thought = [b.text for b in message.content if isinstance(b, ReasoningBlock)]
            self._fold_thought()
            self._commit(self._stream.feed(message.text))
        self._commit(self._stream.finish())
        self._streamed, self._thought = False, []

    def _commit(self, blocks: list[tuple[str, bool]]) -> None:
        for block, continues in blocks:
            self._screen.show_markdown(block, gap=not self._continues)
            self._continues, self._after_call = continues, False
        self._screen.preview = self._stream.pending

    def _fold_thought(self) -> None:
        if thought := "".join(self._thought).strip():
            self._folded = thought
            line = f"∴ Thought (Ctrl-O): {' '.join(text.plain(thought[:300]).split())}"
            self._show([text.fit([(DIM, line)], self._screen.width)])
        self._thought = []

    def _said(self, words: str) -> None:
        shown = "\n".join(words[:_SAID_CHARS].split("\n")[:_SAID_ROWS])
        rows = text.lines(shown, "bold")
        if len(shown) < len(words):
            rows.append([(DIM, f"… {len(words) - len(shown):,} more characters")])
        self._show([[(ACCENT, "  " if n else "> "), *row] for n, row in enumerate(rows)])

    def _result(self, call_id: str, name: str, output: str, data: Json) -> None:
        name, arguments = self._calls.pop(call_id, (name, {}))
        meta, self._folded = data.get("meta") or {}, output
        failed = "error" in data or meta.get("exitCode")
        try:
            own = self._agent.ctx.hooks.terminal_tool_lines(
                name=name, arguments=arguments, text=output, meta=meta
            )
        except Exception as error:
            own = [f"A plugin failed to draw this: {describe(error)}"]
        if own is not None:
            rows = text.lines("\n".join(own), "", _INDENT) if own else []
        elif "change" in meta:
            self._folded = meta["change"]["diff"]
            rows = _first(text.diff_lines(self._folded, _INDENT), _DIFF_ROWS)
        elif "exitCode" in meta:
            rows = _first(text.lines(output.strip(), DIM, _INDENT)[::-1], _OUTPUT_ROWS)[::-1]
        else:
            rows = _first(text.lines(output, BAD, _INDENT), _OUTPUT_ROWS) if failed else []
        head = [(BAD, "✗ ") if failed else (GOOD, "● "), ("bold", text.plain(name))]
        rows = [[*head, ("", f" {_subject(arguments)}")], *rows]
        self._screen.show([text.fit(r, self._screen.width) for r in rows], gap=not self._after_call)
        self._after_call = True

    def _note(self, note: str, style: str) -> None:
        if note:
            self._show(text.lines(note, style))

    def _show(self, rows: list[Line]) -> None:
        self._screen.show(rows, gap=True)
        self._after_call = self._continues = False


def _first(rows: list[Line], count: int) -> list[Line]:
    if len(rows) <= count + 1:
        return rows
    return [*rows[:count], [(DIM, f"{_INDENT}… {len(rows) - count} more lines (Ctrl-O)")]]


def _ending(reason: Json) -> str:
    if reason["kind"] in ("aborted", "interrupted"):
        return "Interrupted."
    error = reason.get("error")
    return f"{error.get('code', reason['kind'])}: {error.get('message', '')}" if error else ""


def _subject(arguments: Json) -> str:
    return " ".join(text.plain(subject_of(arguments)[:500]).split())
