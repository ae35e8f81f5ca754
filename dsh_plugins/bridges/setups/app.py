"""Asks whether to import a set-up of Claude Code or Codex: in `dsh import`, or in the terminal."""

import json
from argparse import ArgumentParser, Namespace

from dsh_core.wording import printable, tell
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.terminal import Option, Terminal
from dsh_plugins.bridges.setups import report
from dsh_plugins.bridges.setups.importing import bring_over
from dsh_plugins.bridges.setups.reading import read_setup
from dsh_plugins.kit import Context, Service, hookimpl, inject, plugin
from dsh_plugins.kit.confirmation import confirm
from dsh_plugins.kit.flags import hide_agent_flags


@plugin
class ImportCommand(Service):
    name = "app"
    ctx: Context = inject()

    @hookimpl(trylast=True)
    def cli_options(self, parser: ArgumentParser) -> None:
        hide_agent_flags(parser)
        flag = parser.add_mutually_exclusive_group().add_argument
        flag("-y", "--yes", action="store_true", help="import your own set-up without asking")
        flag("--list", action="store_true", help="only show what there is")
        flag("--json", action="store_true", help="only print what there is, as JSON")
        help = "with --yes, also take the allow rules and variables of this project's files"
        parser.add_argument("--project", action="store_true", help=help)

    async def main(self, args: Namespace) -> int:
        survey = read_setup(self.ctx, str(self.ctx.launch.cwd))
        # Taken before the question, so that the yes is for exactly what was shown.
        offers, hooks = report.open_offers(survey), report.untrusted_hooks(survey)
        findings = report.findings_of(survey)
        if args.json:
            print(json.dumps([finding._asdict() for finding in findings], indent=2))
            return 0
        print(printable("\n".join(report.lines_of(findings))), flush=True)
        if args.list or not (offers or hooks):
            return 0
        own = report.own_offers(survey)
        if (own or hooks) and not confirm("Bring your own set-up over?", yes=args.yes):
            return 1
        if own != offers and not _trusts_project(args):
            offers = own
            if not (own or hooks):
                return 1
        return 0 if await bring_over(self.ctx, offers, hooks, print, tell) else 1


def _trusts_project(args: Namespace) -> bool:
    """Ask apart from the rest, since a variable such as NODE_OPTIONS runs code in hooks."""
    if args.yes and not args.project:
        print("The items from this project's files are left out. To take them, add --project.")
        return False
    print("This project's variables reach your hooks and MCP servers, outside the sandbox.")
    return confirm("Do you trust the project, and take the items from its files?", yes=args.yes)


async def offer_in_terminal(ctx: Context, folder: str) -> None:
    """Offer the user's own items at the start of a session, if it has a terminal."""
    if getattr(ctx.loader.args, "task", None):  # the question would cover the agent's work
        return
    terminal, question = ctx.get(Terminal), "Import from Claude Code or Codex?"
    options = [Option("Not now", key="n"), Option("Show me the items", key="s")]
    if not (terminal and await terminal.choose(question, options, search=False)):
        return
    try:
        survey = read_setup(ctx, folder)
        offers, hooks = report.own_offers(survey), report.untrusted_hooks(survey)
        findings = [each for each in report.findings_of(survey) if each.fate == "importable"]
        terminal.show(printable("\n".join(report.lines_of(findings))).splitlines())
        question = "Bring your own set-up over? Items from this project's files need `dsh import`."
        options = [Option("No", key="n"), Option("Yes", key="y")]
        if await terminal.choose(question, options, search=False):
            await bring_over(ctx, offers, hooks, ctx.notice, ctx.notice)
            ctx.notice("Start dsh again to use them all.")
    except DshError as error:
        ctx.notice(f"The import stopped: {error}")
