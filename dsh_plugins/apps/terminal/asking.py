"""The questions that the terminal puts to its user."""

from collections.abc import Sequence
from functools import partial

from dsh_hookspecs.approval import Answer, Request
from dsh_hookspecs.items import SubagentItem
from dsh_hookspecs.questions import Question as Asked
from dsh_hookspecs.questions import UserAnswer
from dsh_hookspecs.terminal import Option
from dsh_hookspecs.trust import Trust
from dsh_plugins.apps.terminal import markdown, text
from dsh_plugins.apps.terminal.dialog import Picker, Question
from dsh_plugins.apps.terminal.diffs import diff_lines
from dsh_plugins.apps.terminal.screen import Screen
from dsh_plugins.apps.terminal.service import TerminalService
from dsh_plugins.apps.terminal.text import BOLD, DIM, WARN, Line
from dsh_plugins.apps.terminal.viewport import Block
from dsh_plugins.kit import Agent, Context
from dsh_plugins.kit.lineage import ancestry

_ROWS_BELOW_SUBJECT = 13
"""What the question, the composer and the status line take."""
_ALWAYS = Option("Yes, and always in this project", key="a")
_WHY_NOT = Option("No, and say why", key="w")
_OWN_ANSWER = Option("Something else")


async def approval(terminal: TerminalService, request: Request) -> Answer:
    async with terminal.screen.series:
        return await _approval(terminal, request)


async def _approval(terminal: TerminalService, request: Request) -> Answer:
    screen = terminal.screen
    subject = Block(partial(_subject, request, _asker(terminal, request.call.agent)))
    answers = {Option("Yes", key="y"): Answer("once")}
    if request.rule:
        answers[_ALWAYS] = Answer("always")
    answers |= dict.fromkeys([Option("No", key="n"), _WHY_NOT], Answer("rejected"))
    question = "Go ahead with this plan?" if request.kind == "plan" else "Allow this?"
    if len(subject.rows(screen.width)) > screen.height - _ROWS_BELOW_SUBJECT:
        question += " Its start is out of view: PgUp scrolls."
    options = list(answers)
    dialog = Question(question, options, lasting=_ALWAYS)
    dialog.subject = subject
    announce = partial(_announce, terminal, f"{request.call.name} needs your approval.")
    choice = (await screen.ask(dialog, announce)).choice
    if choice is None:
        _interrupt_turn(terminal)
        return Answer("rejected")
    option, feedback = options[choice], ""
    if option is _WHY_NOT:
        feedback = (await screen.ask(Picker("What should the agent do instead?"))).typed
    screen.show(text.lines(f"No: {feedback}" if feedback else f"{option.label}.", DIM, "  "))
    return answers[option]._replace(feedback=feedback)


def _asker(terminal: TerminalService, agent: Agent) -> str:
    """Name the subagent that asks, or the one that it works for, since several may be running."""
    ids = {each.id for each in ancestry(agent)}
    for item in terminal.conversation.transcript.running() if agent.options.parent else ():
        if isinstance(item, SubagentItem) and item.began.session_id in ids:
            return f'Subagent "{text.one_line(item.began.label)}", '
    return "A subagent's " if agent.options.parent else ""


def _subject(request: Request, who: str, width: int) -> list[Line]:
    """Draw what is to be approved, with nothing cut off or hidden."""
    heading = text.visible(f"? {who}{request.call.name} needs your approval")
    lines = text.lines(heading, f"{WARN} {BOLD}")
    lines += [*text.lines(f"Reason: {text.visible(request.reason)}", WARN, "  "), []]
    if request.kind == "plan":
        lines += markdown.render(request.detail, width)
    elif request.kind == "diff":
        lines += diff_lines(text.visible(request.detail), "    ")
    else:
        lines += text.lines(text.visible(request.detail), BOLD, "    ")
    if request.rule:
        lines += [
            [],
            *text.lines(f'"Always" adds the rule {text.visible(request.rule)}', DIM, "  "),
        ]
    return [[], *lines]


async def questions(terminal: TerminalService, asked: Sequence[Asked]) -> list[UserAnswer]:
    answers = []
    async with terminal.screen.series:
        for item in asked:
            if (answer := await _question(terminal, item)) is None:
                _interrupt_turn(terminal)
                return []
            answers.append(answer)
    return answers


async def _question(terminal: TerminalService, item: Asked) -> UserAnswer | None:
    screen, options = terminal.screen, [Option(*option) for option in item.options]
    question = ": ".join(filter(None, (item.header, item.question)))
    dialog = Question(question, [*options, _OWN_ANSWER] if options else ())
    dialog.several = item.multi_select
    typed = (await screen.ask(dialog, partial(_announce, terminal, question))).typed
    if len(options) in dialog.chosen:
        typed = (await screen.ask(Picker(question))).typed
    labels = tuple(options[number].label for number in dialog.chosen if number < len(options))
    if not (said := ", ".join(filter(None, [*labels, typed]))):
        return None
    screen.show(text.lines(f"? {question}\n  {said}"), gap=True)
    return UserAnswer(item.id, labels, typed)


def _announce(terminal: TerminalService, question: str) -> None:
    if terminal.shown:  # a plugin may ask while the first session is opening
        terminal.shown.agent.ctx.hooks.terminal_question(question=question)


def _interrupt_turn(terminal: TerminalService) -> None:
    if terminal.shown:
        terminal.shown.interrupt()


async def trust(screen: Screen, ctx: Context) -> None:
    service, folder = ctx.get(Trust), ctx.launch.cwd
    pending = [file for file in service.files(folder) if file.state != "trusted"] if service else []
    if not (service and pending):
        return
    names = ", ".join(f"{file.name} ({file.state})" for file in pending)
    question = f"This folder brings files that can run code or redirect your key: {names}"
    grant = Option("Trust them", key="t")
    options = [Option("Go on without them", key="n"), grant, Option("Show them", key="s")]
    while (choice := (await screen.ask(Question(question, options, lasting=grant))).choice) == 2:
        for file in pending:
            runs = f", which runs {', '.join(file.scripts)}" if file.scripts else ""
            screen.show(text.lines(text.visible(file.name + runs), BOLD), gap=True)
            content = file.content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
            screen.show(text.lines(text.visible(content), "", "    "))
    if choice == 1:
        await service.grant(folder, pending)
