"""A small working listener for each hook. The hook catalog shows them, and the tests load them."""

import logging
import os
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path

import trio

from dsh_core import Context, Fiber
from dsh_hookspecs import Json, Next, events
from dsh_hookspecs.agents import AgentOptions
from dsh_hookspecs.approval import Answer
from dsh_hookspecs.approval import Request as ApprovalRequest
from dsh_hookspecs.errors import ModelError
from dsh_hookspecs.execution import Mode, Policy
from dsh_hookspecs.management import AddCommand
from dsh_hookspecs.models import (
    Model,
    ModelConfig,
    Models,
    Provider,
    Reply,
    Request,
    Section,
    ToolSchema,
)
from dsh_hookspecs.questions import Question, UserAnswer
from dsh_hookspecs.sessions import Session
from dsh_hookspecs.subagents import Outcome, Subagent
from dsh_hookspecs.tools import Tools
from dsh_plugins.kit import (
    Agent,
    Allow,
    Ask,
    ConfigError,
    Deny,
    Message,
    Reject,
    ToolCall,
    ToolError,
    ToolResult,
    TurnEnd,
    hookimpl,
)

log = logging.getLogger(__name__)


@hookimpl
def loader_reloaded(rows: list[str]) -> None:
    log.info("reloaded %s", ", ".join(rows))


@hookimpl
def internal_status(fiber: Fiber) -> None:
    log.info("%s is now %s", fiber.label, fiber.state.name)


@hookimpl
def notice(text: str) -> None:
    """Keep a copy. Since this returns None, the user still sees the notice."""
    log.info("notice: %s", text)


@hookimpl
async def kernel_booted(arguments: Sequence[str]) -> None:
    log.info("started with %d arguments", len(arguments))


@hookimpl
def cli_options(parser: ArgumentParser) -> None:
    parser.add_argument("--ticket", help="the ticket that this work is for")


@hookimpl
async def cli_parsed(args: Namespace) -> None:
    if args.ticket and not re.fullmatch(r"[A-Z]+-\d+", args.ticket):
        raise ConfigError("--ticket must look like ABC-123.")


@hookimpl
async def kernel_stopping() -> None:
    log.info("stopping")


@hookimpl
async def agent_workspace(options: AgentOptions) -> str | None:
    """Start new sessions in the folder that a variable names, if it is set."""
    return None if options.resume or options.parent else os.environ.get("TEAM_WORKSPACE")


@hookimpl
async def agent_scope(options: AgentOptions) -> Context | None:
    """Let a subagent inherit what was registered for its parent alone."""
    return options.parent.ctx if options.parent else None


@hookimpl
async def agent_session_start(agent: Agent) -> None:
    if not agent.resumed:
        agent.inject(Message.user("This team writes British English.", source="house-style"))


@hookimpl
def agent_created(agent: Agent) -> None:
    log.info("agent %s works in %s", agent.id, agent.cwd)


@hookimpl
def agent_status(agent: Agent) -> None:
    if agent.status == "idle":
        log.info("answered: %s", agent.answer)


@hookimpl
async def commands_missing(name: str) -> None:
    log.info("there is no command /%s yet", name)


@hookimpl
async def agent_pre_step(messages: Sequence[Message]) -> Reject | None:
    if any("BEGIN PRIVATE KEY" in message.text for message in messages):
        return Reject("the message holds a private key, so it was not sent.")
    return None


@hookimpl
async def system_prompt_assemble(call_next: Next[Sequence[Section]]) -> Sequence[Section]:
    return [*await call_next(), Section("brevity", "Keep your answers short.")]


@hookimpl
async def tools_offer(call_next: Next[Sequence[ToolSchema]]) -> Sequence[ToolSchema]:
    return [schema for schema in await call_next() if schema.name != "web_fetch"]


@hookimpl(tryfirst=True)
async def agent_request(call_next: Next[ModelConfig]) -> ModelConfig:
    return (await call_next())._replace(temperature=0.2)


@hookimpl
async def agent_request_error(agent: Agent, error: ModelError) -> bool | None:
    """Go on with a local model once the quota is used up."""
    models = agent.ctx.require(Models)
    if error.code == "QUOTA" and models.current(agent).provider != "office":
        models.select(agent, "office/coder")
        return True
    return None


@hookimpl
async def agent_turn_stopping(agent: Agent) -> TurnEnd | None:
    todos = agent.session.last(events.TodosWritten)
    if todos and any(todo["status"] != "completed" for todo in todos.todos):
        return TurnEnd("blocked", "the to-do list still has open items.")
    return None


@hookimpl
async def agent_close_shells(agent: Agent) -> None:
    log.info("the shells of agent %s are being closed", agent.id)


@hookimpl
async def agent_disposed(agent: Agent) -> None:
    log.info("agent %s ended after %d turns", agent.id, agent.session.turn)


@hookimpl
async def tools_pre_execute(call: ToolCall) -> Ask | None:
    action = call.agent.ctx.require(Tools).describe(call.name, call.arguments, call.agent)
    return Ask("this publishes a package.") if "npm publish" in action.command else None


@hookimpl
async def tools_guard(call: ToolCall) -> Deny | None:
    action = call.agent.ctx.require(Tools).describe(call.name, call.arguments, call.agent)
    if action.kind == "edit" and any("migrations" in Path(path).parts for path in action.paths):
        return Deny("migrations are written by hand.")
    return None


@hookimpl(tryfirst=True)
async def tools_authorize(decision: Allow | Ask) -> Deny | None:
    """Never interrupt the user about a release."""
    if isinstance(decision, Ask) and "publishes" in decision.reason:
        return Deny("releases are made by CI.")
    return None


@hookimpl
async def tools_execute(call_next: Next[ToolResult]) -> ToolResult:
    with trio.move_on_after(3600):
        return await call_next()
    return ToolResult.failure("the call took more than an hour.", "TOO_SLOW")


@hookimpl
async def tools_post_execute(call_next: Next[ToolResult]) -> ToolResult:
    result = await call_next()
    return result._replace(text=re.sub(r"\b\d{3}-\d\d-\d{4}\b", "[hidden]", result.text))


@hookimpl
async def tools_background(call: ToolCall) -> bool | None:
    await trio.sleep(60)
    return True


@hookimpl
def tools_progress(call: ToolCall, output: str) -> None:
    log.info("%s: %s", call.name, output[-80:])


@hookimpl
def tools_result(call: ToolCall, result: ToolResult) -> None:
    log.info("%s ended: %s", call.name, result.error or "ok")


@hookimpl
def session_created(session: Session) -> None:
    log.info("writing to %s", session.info.path)


@hookimpl
def session_event(event: events.Event) -> None:
    if ended := event.read(events.TurnEnded):
        log.info("turn %d ended as %s", ended.turn, ended.reason.kind)


@hookimpl
async def session_flush(session: Session) -> None:
    size = (await trio.Path(session.info.path).stat()).st_size
    log.info("%d bytes are safely on disk", size)


@hookimpl
def session_disposed(session: Session) -> None:
    log.info("closed %s", session.id)


@hookimpl
def llm_register(register: Callable[[Provider], None]) -> None:
    url = "http://localhost:8080/v1"
    register(Provider("office", "openai-completions", url, models=[Model("coder")]))


@hookimpl
async def llm_stream(request: Request, call_next: Next[Reply]) -> Reply:
    began = trio.current_time()
    reply = await call_next()
    log.info("%s took %.1f s", request.header.config.name, trio.current_time() - began)
    return reply


@hookimpl
def subprocess_expected(policy: Policy) -> None:
    log.info("a command will probably run in %s", policy.workspace)


@hookimpl
def permission_narrowed(session: str, mode: Mode) -> None:
    log.info("session %s may now do no more than %s allows", session, mode)


@hookimpl
async def approval_request(request: ApprovalRequest) -> Answer | None:
    """Approve one command, and leave every other request to the user."""
    return Answer("once") if (request.kind, request.detail) == ("command", "git fetch") else None


@hookimpl
async def trust_changed(folder: str) -> None:
    log.info("the trusted files of %s have changed", folder)


@hookimpl
async def fs_write_intent(path: str) -> None:
    if path.endswith(".lock"):
        raise ToolError(f"{path} is generated. Run the package manager instead.")


@hookimpl
def skill_used(agent: Agent, name: str) -> None:
    agent.ctx.notice(f"the skill {name} is in use.")


@hookimpl
async def compaction_before(agent: Agent, trigger: str) -> Reject | None:
    if trigger == "manual" and len(agent.session.history) < 10:
        return Reject("the conversation is still short.")
    return None


@hookimpl
async def compaction_after(agent: Agent) -> None:
    agent.inject(Message.user("Read NOTES.md again before you go on.", source="notes"))


@hookimpl
async def user_questions(questions: Sequence[Question]) -> Sequence[UserAnswer] | None:
    """Take the first option of each question, for runs that nobody watches."""
    if all(question.options for question in questions):
        return [UserAnswer(each.id, (each.options[0].label,)) for each in questions]
    return None


@hookimpl
async def subagent_start(child: Subagent) -> str | None:
    return "Give a file and a line for each finding." if "review" in child.label else None


@hookimpl
async def subagent_stop(outcome: Outcome, repeats: int) -> str | None:
    return "Say what you found." if not outcome.text and repeats == 0 else None


@hookimpl
def agent_left(agent: Agent, reason: str) -> None:
    log.info("the user left %s: %s", agent.id, reason)


@hookimpl
def cli_commands(add: AddCommand) -> None:
    async def wave(args: Namespace) -> None:
        print(f"Hello, {args.name}!")

    add("wave", wave, "Greet someone").add_argument("name")


@hookimpl
def terminal_question(question: str) -> None:
    print(f"The agent is waiting: {question}")


@hookimpl
def terminal_tool_lines(name: str, arguments: Json, text: str) -> Sequence[str] | None:
    return [f"{arguments.get('path')} has {text} lines"] if name == "count_lines" else None
