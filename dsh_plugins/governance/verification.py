"""`--verify`: a turn completes only if the user's command passes. Each run is logged."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

from dsh_hookspecs import events
from dsh_hookspecs.agents import Agents, Choices, SystemPrompt, Verifier
from dsh_hookspecs.execution import Command
from dsh_hookspecs.jobs import Jobs
from dsh_plugins.governance.acceptance import work_goes_on
from dsh_plugins.kit import Agent, ConfigError, Context, Message, TurnEnd
from dsh_plugins.kit.lineage import ancestry
from dsh_plugins.kit.listing import listed
from dsh_plugins.kit.redaction import redacted

if TYPE_CHECKING:
    from dsh_plugins.governance.protection import Protection

ATTEMPTS = 3
TIMEOUT_SECONDS = 600


class Verification:
    """The `Verifier` of one agent, which also runs the command whenever the agent is done."""

    def __init__(self, ctx: Context, choices: Choices) -> None:
        self._ctx = ctx
        self._command = choices.get("verify") or ""
        self._attempts = choices.get("verify_attempts") or ATTEMPTS
        self._seconds = choices.get("verify_timeout") or TIMEOUT_SECONDS
        self._protection: Protection | None = None
        if not (isinstance(self._command, str) and self._command.strip()):
            raise ConfigError("the command to verify with is empty. Give one, such as 'make test'.")

    async def attach(self, agent: Agent) -> None:
        promise = f"When you are done, this command is run, and it must pass: {self._command}"
        if paths := agent.options.choices.get("protect"):
            from dsh_plugins.governance.protection import protect

            self._protection = await protect(agent)
            is_hidden = agent.options.choices.get("protect_from")
            version = "a version that you cannot see" if is_hidden else "their original content"
            promise += f"\nFor that run, these paths get {version}: {listed(paths, 50)}"
            examples = listed([*self._protection.runners, "conftest.py"])
            promise += f"\nSo do the test runner's settings, such as {examples}."
            if is_hidden:
                promise += "\nYour background jobs and shells are ended before it."
        self._ctx.require(SystemPrompt).fact("verify", promise)
        self._ctx.provide(Verifier, self)
        # Last, so that nothing changes the files after the verdict.
        self._ctx.on("agent/turn-stopping", self._verify, trylast=True)

    async def _verify(self, agent: Agent) -> TurnEnd | None:
        if work_goes_on(agent):
            return None
        session = agent.session
        last = session.last(events.Verified)
        attempt = last.attempt + 1 if last and last.turn == session.turn else 1
        result = await self.check(agent, attempt)
        session.log(result)
        differing = listed(result.replaced)
        if differing and not agent.options.parent and not agent.options.choices.get("protect_from"):
            self._ctx.notice(f"verified with the protected paths as they first were: {differing}")
        if result.passed:
            return None
        how = f"exit code {result.exit_code}"
        how = f"timed out after {self._seconds:g} s" if result.timed_out else how
        how = "protected files changed" if not (result.exit_code or result.timed_out) else how
        verdict = f"`{result.command}` failed ({how}) on attempt {attempt} of {self._attempts}."
        if attempt >= self._attempts:
            tail = [f"  | {line}" for line in result.output.strip().splitlines()[-20:]]
            return TurnEnd("blocked", "\n".join([verdict, *tail]), "VERIFY_FAILED")
        advice = "Fix the cause, without weakening the check."
        advice += f" The run did not use your version of: {differing}" if differing else ""
        agent.steer(Message.user(f"{verdict} {advice}\n\n{result.output}".strip(), "verify"))
        return None

    async def check(self, agent: Agent, attempt: int = 1) -> events.Verified:
        ctx = self._ctx
        script = f"exec 2>&1; {self._command}"  # one stream keeps the lines in order
        policy, protection = ctx.sandbox_policy.for_agent(agent), self._protection
        command = Command(["bash", "-c", script], policy.workspace, {"NO_COLOR": "1"})
        if agent.options.choices.get("protect_from"):
            await _stop_background_work(agent)
        files = protection.originals_in_place() if protection else contextlib.nullcontext(())
        watch = protection.watch() if protection else contextlib.nullcontext(())
        async with files as replaced, watch as changed:
            done = await ctx.subprocess.run(
                command, policy, timeout=self._seconds, max_bytes=12_000
            )
        output = done.stdout + done.stderr
        if changed:
            output += (
                f"\nThis run does not count, since protected files changed during it:"
                f" {listed(changed)}. Stop whatever writes to them. If the command itself does,"
                " they cannot be among the protected paths."
            )
        return events.Verified(
            turn=agent.session.turn,
            attempt=attempt,
            command=redacted(ctx, self._command),
            passed=done.code == 0 and not done.timed_out and not changed,
            exit_code=done.code,
            timed_out=done.timed_out,
            output=redacted(ctx, output),
            replaced=list(replaced) or (),
        )


async def _stop_background_work(agent: Agent) -> None:
    """End the jobs and shells of an agent and its subagents, which could read hidden tests."""
    for member in [*agent.ctx.require(Agents).live.values()]:
        if agent in ancestry(member):
            for job in jobs.list(member) if (jobs := member.ctx.get(Jobs)) else ():
                await job.kill()
            await member.ctx.hooks.agent_close_shells(agent=member)
