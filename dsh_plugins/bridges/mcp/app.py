"""`dsh mcp`: adds, lists and removes MCP servers, and signs in to them."""

import os
import shlex
import webbrowser
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from itertools import dropwhile

import trio

from dsh_core.tasks import open_nursery
from dsh_core.wording import printable
from dsh_hookspecs import Json
from dsh_hookspecs.errors import DshError
from dsh_hookspecs.mcp import Mcp
from dsh_plugins.kit import ConfigError, Context, Service, hookimpl, inject, plugin
from dsh_plugins.kit.flags import count, hide_agent_flags
from dsh_plugins.kit.scripts import scripts_in
from dsh_plugins.kit.tables import table

_ADD = """add a server for all projects: `add NAME URL` or `add NAME -- COMMAND [ARGUMENT]...`.
A value may hold ${VARIABLE}, which is filled in at each start"""


@plugin
class McpCommand(Service):
    name = "app"
    ctx: Context = inject()
    mcp: Mcp = inject()

    @hookimpl
    def kernel_booted(self, arguments: Sequence[str]) -> None:
        self._after_dashes = [*dropwhile("--".__ne__, arguments)][1:]

    @hookimpl(trylast=True)
    def cli_options(self, parser: ArgumentParser) -> None:
        hide_agent_flags(parser)
        parser.set_defaults(offline=False)
        actions = parser.add_subparsers(dest="action", metavar="ACTION")

        def action(name: str, summary: str) -> ArgumentParser:
            inner = actions.add_parser(name, help=summary, description=summary, allow_abbrev=False)
            if name != "list":
                inner.add_argument("name", metavar="NAME")
            return inner

        flag = action("add", _ADD).add_argument
        flag("target", nargs="+", metavar="URL|COMMAND")
        flag("-t", "--transport", choices=("stdio", "http", "sse"), help="default: by the target")
        flag("-e", "--env", action="append", default=[], metavar="NAME=VALUE")
        flag("-H", "--header", action="append", default=[], metavar="'NAME: VALUE'")
        flag("--client-id", metavar="ID", help="an OAuth client that you have registered")
        flag("--callback-port", type=count, metavar="PORT", help="the port of that client")
        flag = action("list", "show each server, and whether it answers").add_argument
        flag("--offline", action="store_true", help="start and contact none of them")
        action("remove", "delete a server and its tokens")
        flag = action("login", "sign in to a server in the browser").add_argument
        flag("--no-browser", action="store_true", help="only print the address to open")
        action("logout", "revoke and delete the tokens of a server")

    async def main(self, args: Namespace) -> int:
        folder = str(self.ctx.launch.cwd)
        match args.action:
            case "add":
                await self.mcp.add(args.name, _entry(args, self._target(args), folder))
                print(f"Added {args.name}. `dsh mcp list` checks that it answers.")
            case "remove":
                await self.mcp.remove(args.name)
                print(printable(f"Removed {args.name}."))
            case "login":
                await self.mcp.login(args.name, folder, lambda url: _show(url, args.no_browser))
                print(printable(f"Signed in to {args.name}."))
            case "logout":
                await self.mcp.logout(args.name, folder)
                print(printable(f"Signed out of {args.name}."))
            case _:
                return await self._list(folder, offline=args.offline)
        return 0

    def _target(self, args: Namespace) -> list[str]:
        """Return the words as typed. argparse drops a `--` that belongs to the server's command."""
        words, typed = [w for w in (args.name, *args.target) if w != "--"], self._after_dashes
        return [*words[: len(words) - len(typed) + typed.count("--")], *typed][1:]

    async def _list(self, folder: str, *, offline: bool) -> int:
        servers, states, room = self.mcp.configured(folder), dict[str, str](), trio.Semaphore(8)

        async def check(name: str) -> None:
            try:
                async with room:
                    states[name] = f"ready, tools: {await self.mcp.check(name, folder)}"
            except DshError as error:
                states[name] = f"failed: {error}"

        async with open_nursery() as nursery:
            for server in () if offline else servers:
                nursery.start_soon(check, server.name)
        rows = [
            (s.name, s.target, s.origin, "yes" if s.signed_in else "", states.get(s.name, ""))
            for s in servers
        ]
        heading = ("SERVER", "TARGET", "FROM", "SIGNED IN", "STATE")
        print(table(heading, *rows) if rows else "No usable MCP server. See `dsh mcp add -h`.")
        return int(any(state.startswith("failed") for state in states.values()))


def _entry(args: Namespace, target: Sequence[str], folder: str) -> Json:
    first, *rest = target
    transport = args.transport or ("http" if "://" in first.partition(" ")[0] else "stdio")
    if transport == "stdio":
        if args.header or args.client_id or args.callback_port:
            raise ConfigError("--header, --client-id and --callback-port need a URL.")
        first, *rest = _with_full_paths(target, folder)
        entry = {"command": first, "args": rest, "env": _pairs(args.env, "=", "--env")}
    elif rest or args.env:
        advice = f"Leave out {shlex.join(rest) or '--env'}."
        raise ConfigError(f"a server with a URL takes no arguments or variables. {advice}")
    else:
        oauth = {"clientId": args.client_id, "callbackPort": args.callback_port}
        entry = {"type": transport, "url": first, "headers": _pairs(args.header, ":", "--header")}
        entry["oauth"] = {key: value for key, value in oauth.items() if value}
    return {key: value for key, value in entry.items() if value}


def _with_full_paths(argv: Sequence[str], folder: str) -> Iterator[str]:
    """Name scripts in full, or each project's own file of that name would run, untrusted."""
    scripts = {*scripts_in(shlex.join(argv), {}, folder)}
    for index, word in enumerate(argv):
        path = os.path.normpath(os.path.join(folder, word))
        is_on_path = index == 0 and "/" not in word
        yield path if path in scripts and os.path.isfile(path) and not is_on_path else word


def _pairs(words: Sequence[str], separator: str, flag: str) -> dict[str, str]:
    parts = [word.partition(separator) for word in words]
    if not all(name.strip() and found for name, found, _ in parts):
        raise ConfigError(f"{flag} needs a name and a value, as in NAME{separator}VALUE.")
    return {name.strip(): value.strip() for name, _, value in parts}


def _show(url: str, print_only: bool) -> None:
    print(printable(f"Open this address in a browser on this machine:\n{url}"), flush=True)
    if not print_only:
        # In a thread, since it waits for a browser that runs in the terminal.
        trio.lowlevel.start_thread_soon(lambda: webbrowser.open(url), lambda outcome: None)
