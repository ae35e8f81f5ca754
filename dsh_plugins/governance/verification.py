"""A turn ends with the user's command passing, logged as `verify/result`, or it fails."""

from collections.abc import Mapping
from typing import Any

from dsh_hookspecs import Json
from dsh_hookspecs.agents import SystemPrompt
from dsh_hookspecs.execution import Command
from dsh_plugins.governance.acceptance import work_goes_on
from dsh_plugins.kit import Agent, ConfigError, Context, Message, TurnEnd, processes
from dsh_plugins.kit.redaction import redacted

ATTEMPTS = 3
TIMEOUT_SECONDS = 600
_MAX_OUTPUT_BYTES = 12_000


class Verification:
    def __init__(self, ctx: Context, choices: Mapping[str, Any]) -> None:
        self._ctx = ctx
        self._command = choices["verify"]
        self._attempts = choices.get("verify_attempts") or ATTEMPTS
        self._seconds = choices.get("verify_timeout") or TIMEOUT_SECONDS
        if not (isinstance(self._command, str) and self._command.strip()):
            raise ConfigError("the command to verify with is empty. Give one, such as 'make test'.")

    def attach(self) -> None:
        promise = f"When you are done, this command is run, and it must pass: {self._command}"
        self._ctx.require(SystemPrompt).fact("verify", promise)
        # Last, so that nothing changes the files after the verdict.
        self._ctx.on("agent/turn-stopping", self._verify, trylast=True)

    async def _verify(self, agent: Agent) -> TurnEnd | None:
        if work_goes_on(agent):
            return None
        session = agent.session
        last = session.latest("verify/result") or {}
        attempt = last["attempt"] + 1 if last.get("turn") == session.turn else 1
        result = await self._run(agent)
        session.append("verify/result", {"turn": session.turn, "attempt": attempt, **result})
        if result["passed"]:
            return None
        how = f"exit code {result['exitCode']}"
        how = f"timed out after {self._seconds:g} s" if result["timedOut"] else how
        verdict = f"`{result['command']}` failed ({how}) on attempt {attempt} of {self._attempts}."
        if attempt >= self._attempts:
            tail = [f"  | {line}" for line in result["output"].strip().splitlines()[-20:]]
            return TurnEnd("blocked", "\n".join([verdict, *tail]), "VERIFY_FAILED")
        advice = "Fix the cause, without weakening the check."
        agent.steer(Message.user(f"{verdict} {advice}\n\n{result['output']}".strip(), "verify"))
        return None

    async def _run(self, agent: Agent) -> Json:
        ctx = self._ctx
        script = f"exec 2>&1; {self._command}"  # one stream keeps the lines in order
        command = Command(["bash", "-c", script], agent.session.info.cwd, {"NO_COLOR": "1"})
        policy = ctx.sandbox_policy.for_agent(agent)
        async with processes.Capture(ctx.fs, _MAX_OUTPUT_BYTES, "verify") as output:
            exit = await processes.run(
                ctx.subprocess, command, policy, output.add, output.add, self._seconds
            )
        return {
            "command": redacted(ctx, self._command),
            "passed": exit.code == 0 and not exit.timed_out,
            "exitCode": exit.code,
            "timedOut": exit.timed_out,
            "output": redacted(ctx, output.text()),
        }
