"""`dsh headless TASK`: one task, with the answer alone on stdout."""

import os
import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace

import trio

from dsh_core.tasks import open_nursery
from dsh_core.wording import printable
from dsh_hookspecs.conversations import Conversation, Conversations, Summary
from dsh_hookspecs.errors import DshError
from dsh_plugins.kit import (
    ConfigError,
    Context,
    Message,
    Service,
    TurnEnd,
    hookimpl,
    inject,
    json,
    plugin,
)
from dsh_plugins.kit.flags import add_session_flags, agent_options, choices_of

MAX_TASK_BYTES = 16 * 1024 * 1024
_SIGNALLED = TurnEnd("aborted", "the run was stopped by a signal.", "CANCELLED")


@plugin
class Headless(Service):
    name = "app"
    ctx: Context = inject()
    conversations: Conversations = inject()

    @hookimpl
    def cli_options(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("task", nargs="*", help="what to do; - stands for standard input")
        help = "send a text file or an image with the task; may be repeated"
        add("--attach", metavar="FILE", action="append", default=[], help=help)
        add("--json", action="store_true", help="print a line of JSON for each event")
        help = "show each step on stderr (default: only on a terminal)"
        add("--progress", action=BooleanOptionalAction, help=help)
        add_session_flags(parser)

    async def main(self, args: Namespace) -> int:
        try:
            conversation, task = await self._prepare(args)
        except DshError as error:
            if args.json:
                from dsh_plugins.apps.headless import json_lines

                json_lines.write({"type": "error", "message": str(error)})
            raise
        self._show_work(conversation, args)
        # What is piped in or attached may be a stranger's text, and is never a command.
        is_typed = task.text == " ".join(args.task) and not args.attach
        page, done = self.ctx.launch.env.get("GITHUB_STEP_SUMMARY"), trio.Event()

        async def interrupt_on_signal() -> None:
            try:
                await done.wait()
            finally:
                if not done.is_set():
                    conversation.interrupt(_SIGNALLED)

        async with open_nursery() as nursery:
            nursery.start_soon(interrupt_on_signal)
            with trio.CancelScope(shield=True):  # a job that is cancelled still gets its report
                files = bool(page or args.json)
                summary = await conversation.run(task, command=is_typed, files=files)
                done.set()
                self._report(summary, page, args)
                if not (conversation.agent.session.turn or args.json):  # as after `/help`
                    await conversation.close()
        return ConfigError.exit_code if summary.end.code == "INVALID_COMMAND" else summary.exit_code

    async def _prepare(self, args: Namespace) -> tuple[Conversation, Message]:
        task = Message.user(await _task(args.task))
        if not args.attach:
            return await self.conversations.open(agent_options(args)), task
        from dsh_plugins.apps import attachments

        task = await attachments.with_files(task, args.attach)
        conversation = await self.conversations.open(agent_options(args))
        try:
            await attachments.check_model(conversation.agent, task)
        except DshError:
            await conversation.close()
            raise
        return conversation, task

    def _show_work(self, conversation: Conversation, args: Namespace) -> None:
        for waiting in conversation.queued:
            words = " ".join(waiting.message.text[:100].split())
            self.ctx.notice(f"a message that was queued earlier goes before the task: {words}")
        if args.json:
            from dsh_plugins.apps.headless import json_lines

            json_lines.follow(conversation)
        if sys.stderr.isatty() if args.progress is None else args.progress:
            from dsh_plugins.apps.headless.progress import Progress

            conversation.watch(Progress(sys.stderr).show)

    def _report(self, summary: Summary, page: str | None, args: Namespace) -> None:
        if choices_of(args).get("output_schema") is not None and not summary.from_command:
            fits = summary.outcome == "completed"
            summary = summary._replace(answer=json.dumps(summary.value).decode() if fits else "")
        if page:
            from dsh_plugins.apps.headless import job_summary

            job_summary.append(self.ctx, page, summary)
        if args.json:
            from dsh_plugins.apps.headless import json_lines

            json_lines.write({"type": "final", **summary.as_json()})
        elif summary.outcome in ("completed", "max-tokens", "unverified") and summary.answer:
            print(printable(summary.answer) if sys.stdout.isatty() else summary.answer, flush=True)
        if summary.changed_tests:
            from dsh_plugins.kit.listing import listed

            problem = (
                f"the agent changed or removed existing tests: {listed(summary.changed_tests)}."
            )
            self.ctx.notice(f"{problem} To verify against the originals, use --protect.")
        if summary.outcome != "completed":
            self.ctx.notice(f"{summary.end.code or summary.end.kind}: {summary.end.message}")


async def _task(words: list[str]) -> str:
    if not words and sys.stdin and not sys.stdin.isatty():
        words = ["-"]
    if len(words) == 2 and words[0] == "-":
        words = words[::-1]
    # Among several bare words, a dash is only punctuation.
    if words[-1:] == ["-"]:
        task = "\n\n".join(filter(None, [" ".join(words[:-1]), await _standard_input()]))
    else:
        task = " ".join(words)
    if not task.strip():
        raise ConfigError('there is no task. Try: dsh headless "Make the tests pass"')
    return task


async def _standard_input() -> str:
    from dsh_plugins.apps.attachments import text_of

    data = bytearray()
    try:
        # Unbuffered, since a thread that waits on a buffer would hang the exit after a signal.
        while part := await trio.to_thread.run_sync(os.read, 0, 1 << 20, abandon_on_cancel=True):
            data += part
            if len(data) > MAX_TASK_BYTES:
                raise ConfigError("the task is over 16 MiB. Save it as a file, and name that.")
    except OSError as error:
        raise ConfigError(f"standard input cannot be read: {error.strerror}.") from error
    if (text := text_of(bytes(data))) is None:
        raise ConfigError("standard input is not UTF-8 text. Send an image with --attach.")
    return text
