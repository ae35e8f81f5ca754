"""The loop of an agent with `best_of` or `escalate`: attempts do each turn's work, in copies."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import trio

from dsh_core.tasks import open_nursery, unchanged
from dsh_hookspecs import events
from dsh_hookspecs.agents import Choices
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.messages import TextBlock
from dsh_hookspecs.metering import Meter
from dsh_hookspecs.models import Llm, Models
from dsh_hookspecs.session_query import Checkpoints
from dsh_plugins.batch.attempts.attempt import Attempt
from dsh_plugins.batch.attempts.start import Start
from dsh_plugins.batch.copies.workspace_copy import discard
from dsh_plugins.batch.preparation import last_lines
from dsh_plugins.kit import Agent, ConfigError, Context, Message, Reject, TurnEnd
from dsh_plugins.kit.listing import listed

MAX_AT_ONCE = 64
_EARLIER_CHARACTERS = 30_000
_FAILURES_SHOWN, _FAILURE_CHARACTERS = 3, 1500


class BestOf:
    """Takes the place of the agent loop. The agent itself never asks a model."""

    def __init__(self, ctx: Context, agent: Agent) -> None:
        self._ctx, choices = ctx, agent.options.choices
        self._count = choices.get("best_of") or 1
        flag = "--best-of" if choices.get("best_of") else "--escalate"
        if not choices.get("verify"):
            raise ConfigError(f"{flag} needs --verify, the command that an attempt must pass.")
        if choices.get("plan"):
            raise ConfigError(f"{flag} applies changes, which plan mode does not. Leave one out.")
        if self._count > MAX_AT_ONCE:
            raise ConfigError(f"--best-of {self._count} is too many. The most is {MAX_AT_ONCE}.")
        if ctx.get(Checkpoints) is None:
            raise ConfigError(f"{flag} needs the row checkpoints to apply changes. Enable it.")
        self._further_models = further_models(ctx, choices)

    async def run_turn(self, agent: Agent) -> TurnEnd:
        session, earlier = agent.session, _earlier_turns(agent)
        entering = await agent.ctx.hooks.agent_pre_step(
            agent=agent, messages=agent.inbox.claim(new_turn=True), call_next=unchanged("messages")
        )
        if isinstance(entering, Reject):
            return TurnEnd(entering.kind, entering.reason, entering.code)
        # Each attempt is told the facts about its own copy.
        if not (task := [m for m in entering if not m.source.startswith("fact:")]):
            return TurnEnd("completed")
        session.log(events.StepStarted(turn=session.turn, step=1))
        for message in task:
            session.append_message(message)
        folder = Path(tempfile.mkdtemp(prefix="attempts-", dir=self._ctx.scratch.output))
        attempts: list[Attempt] = []
        start, applied = None, None
        try:
            start = await Start.take(self._ctx, Path(session.info.cwd).resolve(), folder / "origin")
            winner = await self._escalate(agent, start, [*earlier, *task], attempts)
            if winner is None:
                return _failure(agent, attempts)
            try:
                paths = await self._paths_to_apply(agent, start, winner)
                with trio.CancelScope(shield=True):
                    await self._apply(agent, start, winner, paths)
                    applied = winner
            except DshError as error:
                problem = f"attempt {winner.number} passed, but was not applied: {error}"
                problem += f"\nIts changes are in {winner.saved_in}."
                failed = error.code == "VERIFY_FAILED"
                return TurnEnd("blocked" if failed else "error", problem, error.code)
            return TurnEnd("completed")
        except OSError as error:
            problem = f"the attempts cannot go on in {folder}: {error.strerror or error}."
            raise DshError(f"{problem} Free some space, or lower --best-of.") from error
        finally:
            with trio.CancelScope(shield=True):
                for attempt in attempts:
                    if applied is None or (attempt is applied and attempt.unapplied):
                        attempt.keep_if_unsaved()
                records = [attempt.record(applied=attempt is applied) for attempt in attempts]
                session.log(events.AttemptsEnded(turn=session.turn, attempts=records))
                files = len(start.origin.listing) * (len(attempts) + 1) if start else 0
                await discard(self._ctx, folder, files)

    async def _escalate(
        self, agent: Agent, start: Start, task: Sequence[Message], attempts: list[Attempt]
    ) -> Attempt | None:
        """Give each model its round, until an attempt passes. Adds all of them to `attempts`."""
        failed: list[Attempt] = []
        for model in (self._ctx.require(Models).current(agent).name, *self._further_models):
            if failed:
                self._ctx.notice(f"{failed[0].model} did not pass, so {model} starts afresh.")
            numbers = range(len(attempts) + 1, len(attempts) + 1 + self._count)
            running = [Attempt(self._ctx, agent, start, number, model) for number in numbers]
            attempts += running
            if winner := await _first_to_pass(running, [*_earlier_failures(agent, failed), *task]):
                return winner
            # A used-up budget holds for the next model too, and an outage is not a hard task.
            ends = {attempt.end.kind for attempt in running}
            if "limit" in ends or ends == {"error"}:
                break
            failed = running
        return None

    async def _paths_to_apply(self, agent: Agent, start: Start, winner: Attempt) -> list[str]:
        """List the winner's changes. Raise DshError if they do not fit the workspace any more."""
        await winner.require_same_branch()
        meanwhile = await start.changed_since()
        paths = await winner.paths_to_apply(meanwhile)
        if others := sorted({each.path for each in meanwhile if not each.ignored} - {*paths}):
            top = start.origin.top.with_name("later") / "origin"
            later = await Start.take(self._ctx, start.origin.source, top)
            result = await winner.verify_again(later, paths)
            if not result.passed:
                _conclude(agent, winner)
                problem = f"`{result.command}` fails together with your changes to {listed(others)}"
                raise DshError(f"{problem}.{last_lines(result.output)}", "VERIFY_FAILED")
            await winner.require_same_branch()  # the verification may have taken long
        return paths

    async def _apply(
        self, agent: Agent, start: Start, winner: Attempt, paths: Sequence[str]
    ) -> None:
        checkpoints = self._ctx.require(Checkpoints)
        await checkpoints.apply_changes(agent.session, start.origin.folder, winner.folder, paths)
        if left := winner.unapplied:
            self._ctx.notice(
                f"these changes were not applied: {listed(left)}. dsh keeps your uncommitted and"
                " ignored files, and leaves out ignored ones that are large or hold the path of the"
                f" attempt's copy. The changes are in {winner.saved_in}."
            )
        _conclude(agent, winner)


def further_models(ctx: Context, choices: Choices) -> list[str]:
    """Return the full names of the models to escalate to. An unusable one raises ConfigError."""
    names = []
    for name in choices.get("escalate") or ():
        try:
            config = ctx.require(Models).resolve(name)
            provider = ctx.require(Llm).route(config).provider
        except DshError as error:
            raise ConfigError(f"--escalate {name}: {error}", error.code) from error
        if not ctx.require(Llm).has_key(provider):
            problem = f"--escalate {name}: there is no key for {provider.id}."
            raise ConfigError(f"{problem} Set one with `dsh key`.", "MISSING_CREDENTIAL")
        if choices.get("max_cost") and ctx.require(Meter).price(config.name) is None:
            problem = f"--max-cost needs a price for {config.name}. Use --max-tokens, or add one."
            raise ConfigError(problem, "UNKNOWN_PRICE")
        names.append(config.name)
    return names


async def _first_to_pass(attempts: Sequence[Attempt], task: Sequence[Message]) -> Attempt | None:
    passed: list[Attempt] = []

    def stop_all(attempt: Attempt) -> None:
        passed.append(attempt)
        nursery.cancel_scope.cancel()

    async with open_nursery() as nursery:
        for attempt in attempts:
            nursery.start_soon(attempt.run, task, stop_all)
    return passed[0] if passed else None


def _conclude(agent: Agent, attempt: Attempt) -> None:
    """Log an attempt's answer and its verification as those of the agent's own turn."""
    session = agent.session
    if attempt.passed:
        answer = attempt.answer.replace(str(attempt.folder), session.info.cwd) or "Done."
        session.append_message(Message("assistant", (TextBlock(answer),), attempt.model))
        if output := attempt.output:
            session.log(events.OutputGiven(turn=session.turn, step=1, value=output.value))
    if verified := attempt.verified:
        session.log(events.Verified.from_json(verified.to_json() | {"turn": session.turn}))


def _failure(agent: Agent, attempts: Sequence[Attempt]) -> TurnEnd:
    last_round = [attempt for attempt in attempts if attempt.model == attempts[-1].model]
    # A limit says most about the run, and an error counts only if no attempt got further.
    rank = {"limit": 0, "error": 2}
    reported = min(last_round, key=lambda attempt: rank.get(attempt.end.kind, 1))
    _conclude(agent, reported)
    kept = "No attempt passed, so the workspace is unchanged."
    if any(attempt.saved.differences for attempt in attempts):
        kept += f" The changes of each are in {reported.saved_in.parent}."
    if reported.end.kind in rank:
        # A batch knows the end of its own budget by this message, so it stays as it is.
        agent.ctx.notice(kept)
        return reported.end
    why = reported.end.message or "it ended before it was verified."
    return TurnEnd("blocked", f"{kept}\nIn copy {reported.number}, {why}", "VERIFY_FAILED")


def _earlier_failures(agent: Agent, failed: Sequence[Attempt]) -> list[Message]:
    """Tell the next model briefly what the one before it tried, and how that failed."""
    if not failed:
        return []
    paragraphs = ["Another model failed at the task below. None of its changes is in your files."]
    has_hidden_tests = agent.options.choices.get("protect_from")  # their output would show them
    for attempt in failed[:_FAILURES_SHOWN]:
        changed = listed([d.path for d in attempt.saved.differences if not d.ignored]) or "nothing"
        said = attempt.answer[:_FAILURE_CHARACTERS] or "nothing"
        shown = "It failed." if has_hidden_tests else attempt.end.message[-_FAILURE_CHARACTERS:]
        paragraphs.append(f"An attempt changed {changed}. It said: {said}\n{shown}")
    return [Message.user("\n\n".join(paragraphs), "escalation")]


def _earlier_turns(agent: Agent) -> list[Message]:
    """Repeat the conversation so far for an attempt, which starts with none of it."""
    said = [
        f"{'You' if message.role == 'assistant' else 'User'}: {message.text}"
        for message in agent.session.history
        if message.role != "tool" and message.text and not message.source.startswith("fact:")
    ]
    text = "\n\n".join(said)
    opening = "The end of" if len(text) > _EARLIER_CHARACTERS else "Here is"
    repeated = f"{opening} the conversation so far:\n\n{text[-_EARLIER_CHARACTERS:]}"
    return [Message.user(repeated, "parent")] if said else []
