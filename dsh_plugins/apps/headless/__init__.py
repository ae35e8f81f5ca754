"""`dsh headless TASK`: runs one task, and prints nothing but its answer on stdout."""

import math
import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace

import trio

from dsh_core.tasks import open_nursery
from dsh_core.wording import printable
from dsh_hookspecs.conversations import Conversation, Conversations, Summary
from dsh_hookspecs.errors import DshError
from dsh_plugins.apps.headless.outlets import Outlet
from dsh_plugins.apps.headless.task import read_task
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
from dsh_plugins.kit.listing import listed
from dsh_plugins.kit.slash_commands import split_command

_LIMIT_EXIT_CODE = 4
_SIGNALLED = TurnEnd("aborted", "the run was stopped by a signal.", "CANCELLED")


@plugin
class Headless(Service):
    name = "app"
    ctx: Context = inject()
    conversations: Conversations = inject()

    @hookimpl
    def cli_options(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("task", nargs="*", help="what to do; whatever is piped in is added to it")
        help = "send a text file or an image with the task; may be repeated"
        add("--attach", metavar="FILE", action="append", default=[], help=help)
        add("--json", action="store_true", help="print a line of JSON for each event")
        help = "show each step on stderr (default: only on a terminal)"
        add("--progress", action=BooleanOptionalAction, help=help)
        add_session_flags(parser)

    async def main(self, args: Namespace) -> int:
        self._out = out = Outlet(sys.stdout)
        self._errors = errors = out if out.shares_its_pipe_with(sys.stderr) else Outlet(sys.stderr)
        self._deadline = math.inf
        """From then on, the run does not wait for a reader that takes nothing."""
        self.ctx.on("notice", self._print_notice, trylast=True)
        writing = trio.CancelScope(shield=True)  # after a signal, the report is still to come
        try:
            async with open_nursery() as nursery:
                nursery.start_soon(_keep_writing, writing, {out, errors})
                try:
                    code = await self._run(args)
                finally:
                    writing.cancel()
        finally:
            is_delivered = await out.flush(self._deadline)
            if errors is not out:
                await errors.flush(self._deadline)
        if not is_delivered:
            self._print_notice("time is up, and nothing reads standard output, so its end is lost.")
            return _LIMIT_EXIT_CODE
        if out.is_broken:
            raise BrokenPipeError
        return code

    def _print_notice(self, text: str) -> bool:
        self._errors.write(f"dsh: {printable(text)}\n")
        return True

    async def _run(self, args: Namespace) -> int:
        try:
            conversation, command, task = await self._prepare(args)
        except DshError as error:
            if args.json:
                self._out.write_json({"type": "error", "message": str(error)})
            raise
        self._deadline = trio.current_time() + (getattr(args, "max_time", None) or math.inf)
        self._show_work(conversation, args)
        conversation.agent.ctx.on("agent/request", self._out.wait_for_room, tryfirst=True)
        if command and task.content:
            conversation.agent.inject(task)
        job_page, done = self.ctx.launch.env.get("GITHUB_STEP_SUMMARY"), trio.Event()

        async def interrupt_on_signal() -> None:
            try:
                await done.wait()
            finally:
                if not done.is_set():
                    conversation.interrupt(_SIGNALLED)

        async with open_nursery() as nursery:
            nursery.start_soon(interrupt_on_signal)
            with trio.CancelScope(shield=True):  # a job that is cancelled still gets its report
                files = bool(job_page or args.json)
                line = Message.user(command) if command else task
                summary = await conversation.run(line, command=bool(command), files=files)
                done.set()
                if summary.end.code == "MAX_TIME":
                    self._deadline = -math.inf
                self._report(summary, job_page, args)
                if summary.from_command and task.content:
                    self.ctx.notice("the command started no turn, so the other input was not used.")
                for job in summary.running_jobs:
                    self.ctx.notice(f"the job {job} had not ended, so it is killed.")
                if not (conversation.agent.session.turn or args.json):  # as after `/help`
                    await conversation.close()
        return ConfigError.exit_code if summary.end.code == "INVALID_COMMAND" else summary.exit_code

    async def _prepare(self, args: Namespace) -> tuple[Conversation, str, Message]:
        """Return the conversation, the slash command if there is one, and all other input."""
        typed, piped = await read_task(args.task, self.ctx.notice)
        # What is piped in or attached may be a stranger's text, and is never part of a command.
        command, typed = (typed, "") if split_command(typed) else ("", typed)
        text = "\n\n".join(part for part in (typed, piped) if part.strip())
        task = Message.user(text) if text else Message("user", (), "user")
        options = agent_options(args)
        options = options._replace(choices=options.choices | {"unattended": True})
        if not args.attach:
            return await self.conversations.open(options), command, task
        from dsh_plugins.apps import attachments

        task = await attachments.with_files(task, args.attach)
        conversation = await self.conversations.open(options)
        try:
            await attachments.check_model(conversation.agent, task)
        except DshError:
            await conversation.close()
            raise
        return conversation, command, task

    def _show_work(self, conversation: Conversation, args: Namespace) -> None:
        for waiting in conversation.queued:
            words = " ".join(waiting.message.text[:100].split())
            self.ctx.notice(f"a message that was queued earlier goes before the task: {words}")
        if args.json:
            from dsh_plugins.apps.headless import json_lines

            json_lines.follow(self._out, conversation)
        if sys.stderr.isatty() if args.progress is None else args.progress:
            from dsh_plugins.apps.headless.progress import Progress

            conversation.watch(Progress(self._errors).show)

    def _report(self, summary: Summary, job_page: str | None, args: Namespace) -> None:
        if choices_of(args).get("output_schema") is not None and not summary.from_command:
            fits = summary.outcome == "completed"
            summary = summary._replace(answer=json.dumps(summary.value).decode() if fits else "")
        if job_page:
            from dsh_plugins.apps.headless import job_summary

            job_summary.append(self.ctx, job_page, summary)
        if args.json:
            self._out.write_json({"type": "final", **summary.as_json()})
        elif summary.outcome in ("completed", "max-tokens", "unverified") and summary.answer:
            answer = printable(summary.answer) if sys.stdout.isatty() else summary.answer
            self._out.write(f"{answer}\n")
        if tests := summary.changed_tests:
            problem = f"the agent changed or removed existing tests: {listed(tests)}."
            self.ctx.notice(f"{problem} To verify against the originals, use --protect.")
        if summary.outcome != "completed" and not self._out.is_broken:
            self.ctx.notice(f"{summary.end.code or summary.end.kind}: {summary.end.message}")


async def _keep_writing(scope: trio.CancelScope, outlets: set[Outlet]) -> None:
    with scope:
        async with open_nursery() as nursery:
            for outlet in outlets:
                nursery.start_soon(outlet.keep_writing)
