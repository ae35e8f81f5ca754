"""`dsh doctor`: starts a profile's rows, and checks the key, the model, the sandbox and plugins."""

import platform
import shutil
import time
from argparse import ArgumentParser, Namespace
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Literal

import importlib_metadata
import trio

from dsh_core import Loader
from dsh_core.inventory import RowInfo
from dsh_core.profiles import Installed
from dsh_core.wording import describe, printable
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.events import Event, FallbackChosen, RequestRetried
from dsh_hookspecs.execution import Subprocess
from dsh_hookspecs.models import Credentials, Header, Llm, ModelConfig, Models, Request
from dsh_hookspecs.sandbox import Sandbox
from dsh_hookspecs.sessions import Session, Sessions
from dsh_hookspecs.setups import Setups
from dsh_plugins.kit import Context, Message, Service, hookimpl, inject, plugin
from dsh_plugins.kit.history import Messages
from dsh_plugins.kit.tables import table
from dsh_plugins.management.trial_start import DEFAULT_PROFILE, discard_session, lenient_boot

MODEL_TIMEOUT_SECONDS = 60


@plugin
class Doctor(Service):
    name = "app"
    ctx: Context = inject()
    loader: Loader = inject()

    @hookimpl
    def cli_options(self, parser: ArgumentParser) -> None:
        help = f"the profile to check (default: {DEFAULT_PROFILE})"
        parser.add_argument("--profile", metavar="NAME", default=DEFAULT_PROFILE, help=help)
        help = "test this model's streaming, tools, images and cache, which costs a few cents"
        parser.add_argument("--model", metavar="PROVIDER/ID", help=help)
        parser.add_argument("--offline", action="store_true", help="send the model no request")
        parser.add_argument("--rows", action="store_true", help="list every row and its load time")

    async def main(self, args: Namespace) -> int:
        launch, version = self.ctx.launch, importlib_metadata.version("dsh-harness")
        self._findings: list[tuple[str, str, str]] = []
        installed = Installed.for_profile(args.profile, launch)
        booting = lenient_boot(args.profile, self.loader.patches, installed, launch)
        async with booting as (loader, problem):
            rows, tree = loader.inventory(), loader.ctx
            self._check_plugins(rows, problem)
            self._check_setups(tree)
            await self._check_sandbox(tree)
            self._check_ripgrep(tree)
            await self._check_model(tree, args.model, offline=args.offline)
        failed = [topic for verdict, topic, _ in self._findings if verdict == "FAIL"]
        print(f"Problems found with: {', '.join(failed)}.\n" if failed else "No problems found.\n")
        for verdict, topic, text in self._findings:
            print(printable(f"{verdict:<6}{topic:<9}{text}"))
        print(f"\ndsh {version}, Python {platform.python_version()}, home {launch.home}")
        if lines := [_line(row) for row in rows if args.rows or row.problem]:
            print(f"\n{table(('ROW', 'STATE', 'LOAD', 'NOTE'), *lines)}")
        return 1 if failed else 0

    def _say(self, verdict: Literal["ok", "note", "FAIL"], topic: str, text: str) -> None:
        self._findings.append((verdict, topic, text))

    def _check_plugins(self, rows: Sequence[RowInfo], problem: str) -> None:
        if problem:
            self._say("FAIL", "plugins", f"dsh would not start: {problem}")
        elif down := [row.id for row in rows if row.problem]:
            self._say("FAIL", "plugins", f"not working: {', '.join(down)}. See the notes below.")
        else:
            active = sum(row.state == "ACTIVE" for row in rows)
            self._say("ok", "plugins", f"{active} rows are active, as `--rows` shows")

    def _check_setups(self, tree: Context) -> None:
        """List what was found of Claude Code and Codex and is not used."""
        found = setups.findings(str(tree.launch.cwd)) if (setups := tree.get(Setups)) else ()
        if used := sum(finding.fate == "used" for finding in found):
            shown = "`dsh import --list` shows them"
            self._say("ok", "set-up", f"items of Claude Code or Codex in use: {used}; {shown}")
        for fate, origin, item, note in found:
            if fate != "used":
                why = "Run `dsh import` to use it." if fate == "importable" else note
                self._say("note", "set-up", f"not used: {item} of {origin}: {why}")

    async def _check_sandbox(self, tree: Context) -> None:
        if (sandbox := tree.get(Sandbox)) is None:
            return self._say("note", "sandbox", "not checked: no row provides it")
        reports = await sandbox.report()
        if working := next((report for report in reports if not report.problem), None):
            self._say("ok", "sandbox", working.name)
        for report in reports[: reports.index(working)] if working else reports:
            self._say("note", "sandbox", f"{report.name} does not work: {report.problem}")
        if not working:
            return self._say("FAIL", "sandbox", "no command can run. Install bubblewrap.")
        for gap in working.gaps:
            self._say("note", "sandbox", f"limitation: {gap}")
        return None

    def _check_ripgrep(self, tree: Context) -> None:
        commands = tree.get(Subprocess)
        if commands and commands.program("rg") == "rg" and not shutil.which("rg"):
            self._say("note", "search", "ripgrep is missing. On Alpine, run `apk add ripgrep`.")

    async def _check_model(self, tree: Context, chosen: str | None, *, offline: bool) -> None:
        if not all(tree.get(kind) for kind in (Models, Llm, Credentials, Sessions)):
            return self._say("note", "model", "not checked: the rows for models did not load")
        config, topic = tree.models.default, "model"
        try:
            config = tree.models.resolve(chosen) if chosen else config
            provider = tree.llm.route(config).provider
            topic, key = "key", provider.api_key_env
            if provider.api_key_command:
                self._say("ok", topic, "apiKeyCommand supplies it")
            elif key and (source := tree.credentials.source(key)):
                self._say("ok", topic, f"{key} is set in {source}")
            elif provider.sign_in:
                self._say("note", topic, f"{key} is not set, so the cloud's own sign-in is used")
            elif key and not provider.key_optional:
                tree.credentials.resolve(key)  # raises, with the ways to set it
            else:
                self._say("ok", topic, f"{provider.id} needs no key")
            topic = "model"
            if offline:
                return self._say("note", topic, f"{config.name} was not asked")
            self._say("ok", topic, f"{config.name} answered in {await _ping(tree, config):.1f} s")
            if chosen:
                await self._check_abilities(tree, config)
        except DshError as error:
            self._say("FAIL", topic, describe(error))
        return None

    async def _check_abilities(self, tree: Context, config: ModelConfig) -> None:
        from dsh_plugins.management.conformance import Conformance

        model = tree.llm.route(config).model
        limits = f"{model.context_window:,} tokens of context, and {model.max_tokens:,} for a reply"
        self._say("ok", "limits", limits)
        async with _scratch_session(tree) as session:
            test = Conformance(tree.llm, session, config)
            async for finding in test.run():
                self._say(*finding)
        cost = "an unknown price" if test.spent.cost is None else f"${test.spent.cost:.4f}"
        self._say("note", "cost", f"these checks took {test.spent.tokens:,} tokens, for {cost}")


@asynccontextmanager
async def _scratch_session(tree: Context) -> AsyncIterator[Session]:
    scope = await tree.branch()
    session = scope.require(Sessions).create(str(tree.launch.cwd))
    try:
        yield session
    finally:
        with trio.CancelScope(shield=True):
            await scope.dispose()
        await discard_session(tree, session.id)


async def _ping(tree: Context, config: ModelConfig) -> float:
    """Send one request of a few tokens, with no retry, and return how long it took."""
    problem = f"{config.name} gave no answer in {MODEL_TIMEOUT_SECONDS} s."
    header, began = Header(config._replace(max_tokens=16)), time.monotonic()
    history = Messages([Message.user("Reply with OK.", "doctor")])

    def stop_at_failure(event: Event) -> None:
        nonlocal problem
        if isinstance(payload := event.payload, RequestRetried | FallbackChosen):
            problem = f"{config.name}: {payload.failure.message}"
            deadline.cancel()

    async with _scratch_session(tree) as session:
        session.ctx.on("session/event", stop_at_failure)
        with trio.move_on_after(MODEL_TIMEOUT_SECONDS) as deadline:
            await tree.llm.describe(config)
            await tree.llm.stream(Request(session, header, history, "doctor"))
            return time.monotonic() - began
        raise DshError(problem)


def _line(row: RowInfo) -> tuple[str, str, str, str]:
    load = f"{row.load_seconds * 1000:5.1f} ms" if row.load_seconds else ""
    return row.id, row.state, load, row.problem.removeprefix(f"plugin {row.id!r} ")
