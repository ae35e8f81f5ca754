"""Asks in the terminal whether to bring the user's own set-up over, as `dsh import` does."""

from dsh_core.wording import printable
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.terminal import Option, Terminal
from dsh_plugins.bridges.setups import report
from dsh_plugins.bridges.setups.importing import bring_over
from dsh_plugins.bridges.setups.reading import read_setup
from dsh_plugins.kit import Context


async def offer_import(ctx: Context, folder: str, invitation: str) -> None:
    ctx.notice(invitation)
    try:
        if terminal := ctx.get(Terminal):
            await _offer(ctx, terminal, folder)
    except DshError as error:
        ctx.notice(f"The import stopped: {error}")


async def _offer(ctx: Context, terminal: Terminal, folder: str) -> None:
    options = [Option("Not now", key="n"), Option("Show me the items", key="s")]
    if not await terminal.choose("Import from Claude Code or Codex?", options, search=False):
        return
    # Taken before the question, so that the yes is for exactly what was shown.
    survey = read_setup(ctx, folder)
    offers, hooks = report.own_offers(survey), report.untrusted_hooks(survey)
    findings = [finding for finding in report.findings_of(survey) if finding.fate == "importable"]
    terminal.show(printable("\n".join(report.lines_of(findings))).splitlines())
    question = "Bring your own set-up over? Items from this project's files need `dsh import`."
    options = [Option("No", key="n"), Option("Yes", key="y")]
    if not await terminal.choose(question, options, search=False):
        return
    await bring_over(ctx, offers, hooks, ctx.notice, ctx.notice)
    ctx.notice("Start dsh again to use them all.")
