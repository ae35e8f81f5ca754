"""`dsh hooks`: shows, tries and trusts hooks."""

import os
import shutil
import textwrap
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

from dsh_core.wording import printable
from dsh_hookspecs.agents import AgentOptions, Agents
from dsh_hookspecs.execution import Fs
from dsh_plugins.bridges.hooks import dry_run, inspection
from dsh_plugins.bridges.hooks.consent import IGNORED, Consent
from dsh_plugins.bridges.hooks.row import add_flag
from dsh_plugins.bridges.hooks.sources import Source, find_sources
from dsh_plugins.kit import Agent, ConfigError, Context, Service, hookimpl, inject, plugin
from dsh_plugins.kit.flags import choices_of, hide_agent_flags

_THEIRS = ("user", "plugin", "project skill")
_ACTIONS = """list: every hook, with its source and trust (the default). test EVENT [SUBJECT]:
fire an example event. trust or ignore [FILE]...: decide on your Claude Code and Codex hooks"""


@plugin
class HooksCommand(Service):
    name = "app"
    ctx: Context = inject()
    agents: Agents = inject()
    fs: Fs = inject()

    @hookimpl(trylast=True)
    def cli_options(self, parser: ArgumentParser) -> None:
        hide_agent_flags(parser, but="trust")
        add = parser.add_argument
        actions = ("list", "test", "trust", "ignore")
        add("action", nargs="?", choices=actions, default="list", help=_ACTIONS)
        add("words", nargs="*", metavar="WORD", help="such as: test PreToolUse Bash")
        help = "for test: the tool's input, or else fields of the payload, as a JSON object"
        add("--input", metavar="JSON", help=help)
        add_flag(parser)

    async def main(self, args: Namespace) -> int:
        # A hook's payload needs a session. This one is deleted afterwards.
        choices = choices_of(args)
        choices["trial"] = args.action != "test"  # only a hook that runs may need an MCP server
        agent = await self.agents.start(AgentOptions(choices=choices))
        try:
            sources = find_sources(self.ctx, agent)
            if args.action == "test":
                lines = await dry_run.run_example(self.ctx, agent, sources, args.words, args.input)
            elif args.action == "list":
                lines = list(_listing(agent, sources))
            else:
                lines = self._decide(agent, sources, args.action, args.words)
        finally:
            await agent.close()
            if not choices["trial"]:
                shutil.rmtree(agent.session.info.path.parent, ignore_errors=True)
        print(printable("\n".join(lines)))
        return 0

    def _decide(
        self, agent: Agent, sources: Sequence[Source], action: str, names: Sequence[str]
    ) -> list[str]:
        theirs = {s.origin.path: s for s in sources if s.layer in _THEIRS}
        paths = [Path(os.path.normpath(self.ctx.launch.cwd / name)) for name in names]
        if not paths:  # a project's skill is trusted only by name
            paths = [
                p for p, s in theirs.items() if s.layer != "project skill" or action == "ignore"
            ]
        for path in paths:
            if path not in theirs:
                raise ConfigError(
                    f"{path} is not one of your own Claude Code or Codex hook files, which"
                    " `dsh hooks list` names. A project's files are trusted with `dsh trust`."
                )
        verdicts = {p: theirs[p].digest if action == "trust" else IGNORED for p in paths}
        Consent(self.ctx.launch.home).record(verdicts)
        decided = [s for s in find_sources(self.ctx, agent) if s.origin.path in verdicts]
        if not decided:
            return ["You have no hooks for Claude Code or Codex. For a project's, use `dsh trust`."]
        return list(_listing(agent, decided))


def _listing(agent: Agent, sources: Sequence[Source]) -> Iterator[str]:
    if not sources:
        yield f"There are no hooks. Put some in {agent.ctx.launch.home}/hooks.json."
    for number, source in enumerate(sources):
        if number:
            yield ""
        yield inspection.heading(source)
        for hook in source.hooks:
            condition = f" if {hook.handler['if']}" if hook.condition else ""
            yield f"  {hook.event} [{hook.matcher.text}]{condition}"
            kind = f"async {hook.type}" if hook.in_background else hook.type
            yield textwrap.indent(f"{kind}: {hook.label}", "    ")
            yield from (f"    warning: {text}" for text in inspection.warnings_about(hook, agent))
        yield from (f"  warning: {problem}" for problem in source.problems)
