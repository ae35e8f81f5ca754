"""The questions that the terminal puts to its user."""

import time
from collections.abc import Sequence

from dsh_hookspecs.approval import Answer, Request
from dsh_hookspecs.conversations import Conversations
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.models import Credentials
from dsh_hookspecs.questions import Question, UserAnswer
from dsh_hookspecs.session_query import SessionQuery
from dsh_hookspecs.trust import Trust
from dsh_plugins.apps.terminal import text
from dsh_plugins.apps.terminal.dialog import Dialog
from dsh_plugins.apps.terminal.screen import Screen
from dsh_plugins.apps.terminal.text import BAD, DIM, WARN
from dsh_plugins.kit import Context

_MAX_SESSIONS = 500


async def approval(screen: Screen, request: Request) -> Answer:
    def show() -> None:
        who = "A subagent's " if request.call.agent.options.parent else ""
        title = f"? {who}{request.call.name}: {request.reason}"
        screen.show(text.lines(text.visible(title), WARN), gap=True)
        if request.kind == "plan":
            screen.show_markdown(request.detail)
        elif request.kind == "diff":
            screen.show(text.diff_lines(text.visible(request.detail), "    "))
        else:
            screen.show(text.lines(text.visible(request.detail), "", "    "))

    answers = {"Yes": Answer("once")}
    if request.rule:
        answers[f"Yes, and always here: {text.visible(request.rule)}"] = Answer("always")
    answers["No"] = Answer("rejected")
    question = "Go ahead with this plan?" if request.kind == "plan" else "Allow this?"
    dialog = await screen.ask(Dialog(question, list(answers), own_words="why not"), show)
    label = "No" if dialog.choice is None else list(answers)[dialog.choice]
    screen.show(text.lines(f"{label}. {dialog.typed}", DIM, "  "))
    return answers[label]._replace(feedback=dialog.typed)


async def questions(screen: Screen, asked: Sequence[Question]) -> list[UserAnswer]:
    answers = []
    for item in asked:
        options = [": ".join(filter(None, option)) for option in item.options]
        question = ": ".join(filter(None, (item.header, item.question)))
        dialog = Dialog(question, options, own_words="your answer", several=item.multi_select)
        await screen.ask(dialog)
        if not (dialog.chosen or dialog.typed):
            return []
        labels = tuple(item.options[number].label for number in dialog.chosen)
        screen.show(text.lines(f"? {question}\n  {', '.join(labels) or dialog.typed}"), gap=True)
        answers.append(UserAnswer(item.id, labels, dialog.typed))
    return answers


async def trust(screen: Screen, ctx: Context) -> None:
    service, folder = ctx.get(Trust), ctx.launch.cwd
    pending = [file for file in service.files(folder) if file.state != "trusted"] if service else []
    if not (service and pending):
        return
    names = ", ".join(f"{file.name} ({file.state})" for file in pending)
    question = f"This folder brings files that can run code or redirect your key: {names}"
    options = ["Go on without them", "Trust them", "Show them"]
    while (choice := (await screen.ask(Dialog(question, options))).choice) == 2:
        for file in pending:
            runs = f", which runs {', '.join(file.scripts)}" if file.scripts else ""
            screen.show(text.lines(text.visible(file.name + runs), "bold"), gap=True)
            content = file.content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
            screen.show(text.lines(text.visible(content), "", "    "))
    if choice == 1:
        await service.grant(folder, pending)


async def wants_demo(screen: Screen, ctx: Context, key_name: str) -> bool:
    """Ask for the missing key, and return whether the user chose the demo instead."""
    options = ["Enter a key", "Watch the demo, which needs none", "Go on without, to use /model"]
    while True:
        choice = (await screen.ask(Dialog(f"{key_name} is not set.", options))).choice
        if choice != 0:
            return choice == 1
        dialog = await screen.ask(Dialog(f"{key_name}:", own_words="or paste it", secret=True))
        if dialog.typed:
            try:
                ctx.require(Credentials).store(key_name, dialog.typed)
            except DshError as error:
                screen.show(text.lines(str(error), BAD), gap=True)
            else:
                stored = f"The key is stored in {ctx.require(Credentials).source(key_name)}."
                screen.show(text.lines(stored, DIM), gap=True)
                return False


async def session(screen: Screen, ctx: Context) -> str | None:
    live, query = ctx.require(Conversations).live, ctx.require(SessionQuery)
    listed = await query.list(str(ctx.launch.cwd), limit=_MAX_SESSIONS)
    found = [summary for summary in listed if summary.info.id not in live]
    if not found:
        screen.show(text.lines("This folder has no other session.", DIM), gap=True)
        return None
    labels = [
        f"{time.strftime('%Y-%m-%d %H:%M', time.localtime(s.updated_at / 1000))}  {s.title}"
        for s in found
    ]
    choice = (await screen.ask(Dialog("Which session?", labels))).choice
    return None if choice is None else found[choice].info.id
