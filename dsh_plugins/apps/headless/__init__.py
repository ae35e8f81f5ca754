"""`dsh headless TASK`: one task, with the answer alone on stdout."""

import os
import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace

import trio

from dsh_core.wording import printable
from dsh_hookspecs.agents import Agents
from dsh_hookspecs.commands import Commands
from dsh_hookspecs.errors import DshError
from dsh_plugins.kit import (
    Agent,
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
from dsh_plugins.kit.acceptance_flags import add_acceptance_flags
from dsh_plugins.kit.flags import add_session_flags, agent_options
from dsh_plugins.kit.runs import Run, Summary

MAX_TASK_BYTES = 16 * 1024 * 1024
_SIGNALLED = TurnEnd("aborted", "the run was stopped by a signal.", "CANCELLED")
_SECONDS_TO_REPORT = 5


@plugin
class Headless(Service):
    name = "app"
    ctx: Context = inject()
    agents: Agents = inject()

    @hookimpl
    def cli_options(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add("task", nargs="*", help="what to do; - stands for standard input")
        help = "send a text file or an image with the task; may be repeated"
        add("--attach", metavar="FILE", action="append", default=[], help=help)
        add("--json", action="store_true", help="print a line of JSON for each event")
        help = "show each step on stderr (default: only on a terminal)"
        add("--progress", action=BooleanOptionalAction, help=help)
        add_acceptance_flags(parser)
        add_session_flags(parser)

    async def main(self, args: Namespace) -> int:
        try:
            agent, task = await self._prepare(args)
        except DshError as error:
            if args.json:
                from dsh_plugins.apps.headless import json_lines

                json_lines.write({"type": "error", "message": str(error)})
            raise
        self._show_work(agent, args)
        run, end, reply = Run(self.ctx, agent), _SIGNALLED, ""
        try:
            end, reply = await self._work(agent, task, args)
        finally:  # a job that is cancelled or out of time still gets its report
            with trio.CancelScope(shield=True):
                if end is _SIGNALLED:
                    agent.cancel(end)
                    with trio.move_on_after(_SECONDS_TO_REPORT):
                        await agent.idle()
                code = await self._report(run, end, reply, args)
                if not (agent.session.turn or args.json):  # as after `/help`
                    await self._retire(agent)
        return code

    async def _prepare(self, args: Namespace) -> tuple[Agent, Message]:
        task = Message.user(await _task(args.task))
        if not args.attach:
            return await self.agents.start(agent_options(args)), task
        from dsh_plugins.apps import attachments

        task = await attachments.with_files(task, args.attach)
        agent = await self.agents.start(agent_options(args))
        try:
            await attachments.check_model(agent, task)
        except DshError:
            await self._retire(agent)
            raise
        return agent, task

    async def _retire(self, agent: Agent) -> None:
        from dsh_plugins.kit.retiring import retire

        await retire(self.ctx, agent)

    def _show_work(self, agent: Agent, args: Namespace) -> None:
        if args.json:
            from dsh_plugins.apps.headless import json_lines

            json_lines.follow(agent)
        if sys.stderr.isatty() if args.progress is None else args.progress:
            from dsh_plugins.apps.headless import progress

            agent.ctx.on("session/event", lambda event: progress.show(event, sys.stderr))

    async def _work(self, agent: Agent, task: Message, args: Namespace) -> tuple[TurnEnd, str]:
        """How it ended and, for a slash command that started no turn, what that has to say."""
        commands, turn = self.ctx.get(Commands), agent.session.turn
        # What is piped in or attached may be a stranger's text, and is never a command.
        is_typed = task.text == " ".join(args.task) and not args.attach
        result = await commands.run(agent, task.text) if commands and is_typed else None
        if result is None:
            return await agent.run(task), ""
        if result.failed:
            return TurnEnd("error", result.text, "INVALID_COMMAND"), ""
        end = await agent.idle()
        return end, result.text if agent.session.turn == turn else ""

    async def _report(self, run: Run, end: TurnEnd, reply: str, args: Namespace) -> int:
        page = self.ctx.launch.env.get("GITHUB_STEP_SUMMARY")
        summary = await run.finish(end, files=bool(page or args.json))
        summary = summary._replace(answer=reply or summary.answer)
        if args.output_schema is not None:
            fits = summary.outcome == "completed"
            summary = summary._replace(answer=json.dumps(summary.value).decode() if fits else "")
        if page:
            from dsh_plugins.apps.headless import job_summary

            job_summary.append(self.ctx, page, summary)
        if args.json:
            from dsh_plugins.apps.headless import json_lines

            json_lines.write({"type": "final", **summary.as_json()})
        else:
            _print_answer(summary)
        if summary.outcome != "completed":
            self.ctx.notice(f"{summary.end.code or summary.end.kind}: {summary.end.message}")
        return ConfigError.exit_code if end.code == "INVALID_COMMAND" else summary.exit_code


def _print_answer(summary: Summary) -> None:
    if summary.outcome in ("completed", "max-tokens", "unverified") and summary.answer:
        print(printable(summary.answer) if sys.stdout.isatty() else summary.answer, flush=True)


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
