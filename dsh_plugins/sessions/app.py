"""`dsh session`."""

import contextlib
import os
import sys
from argparse import ArgumentParser, Namespace
from itertools import islice
from pathlib import Path
from typing import Any

from dsh_core.wording import counted, printable
from dsh_hookspecs import Json
from dsh_hookspecs.codec import encode_usage
from dsh_hookspecs.errors import SessionError
from dsh_hookspecs.session_query import Checkpoints, SessionQuery, Summary
from dsh_hookspecs.setups import Setups
from dsh_plugins.kit import ConfigError, Context, Service, hookimpl, inject, json, plugin
from dsh_plugins.kit.confirmation import confirm
from dsh_plugins.kit.listing import listed
from dsh_plugins.sessions import command_line, log_file, reports, requests
from dsh_plugins.sessions.store import SessionStore

_FORMATS = {".html": "html", ".htm": "html", ".jsonl": "jsonl"}


@plugin
class SessionApp(Service):
    name = "app"
    ctx: Context = inject()
    sessions: SessionStore = inject()
    query: SessionQuery = inject("session_query")

    @hookimpl(trylast=True)
    def cli_options(self, parser: ArgumentParser) -> None:
        command_line.add_commands(parser)

    async def main(self, args: Namespace) -> int:
        args.limit = min(args.limit, 2**31)  # SQLite refuses huge numbers
        try:
            return await getattr(self, f"_{args.action or 'list'}")(args) or 0
        except log_file.MALFORMED as error:
            # Only a check can tell a damaged log from a bug.
            if "id" in args:
                from dsh_plugins.sessions.check import check

                path = self._log(args.id)
                if damage := check(path, self._here, repair=False).damage:
                    problem = f"{path} is damaged: {damage[0]}. See `dsh session check`."
                    raise SessionError(problem, "SESSION_DAMAGED") from error
            raise

    async def _list(self, args: Namespace) -> None:
        cwd = None if args.all else self._here
        found = await self.query.list(cwd, limit=args.limit + 1, subagents=args.subagents)
        if args.json:
            _print_json([_summary_json(summary) for summary in found[: args.limit]])
            return
        for summary in found[: args.limit]:
            _print(reports.summary_line(summary, args.all))
        if len(found) > args.limit:
            self.ctx.notice("there are more sessions. Raise --limit to see them.")
        elif not found:
            self.ctx.notice("there is no session" + (f" in {cwd}. Try --all." if cwd else "."))

    async def _search(self, args: Namespace) -> int:
        cwd, id = None if args.all else self._here, args.within and self._id(args.within)
        hits = await self.query.search(" ".join(args.words), cwd, id=id, limit=args.limit)
        if args.json:
            _print_json([_summary_json(s) | {"seq": n, "excerpt": text} for s, n, text in hits])
        elif not hits:
            self.ctx.notice("nothing was found" + (f" in {cwd}. Try --all." if cwd else "."))
        else:
            for index, hit in enumerate(hits):
                if not (id and index):
                    _print(reports.summary_line(hit.session, args.all))
                _print(f"  {hit.excerpt}")
        return 0 if hits else 1

    async def _show(self, args: Namespace) -> None:
        info = self.sessions.find(self._id(args.id))
        if args.diff:
            changes = await self.ctx.require(Checkpoints).changes(info.id)
            for path, kind, diff, shared, _, assumed in changes:
                if shared:
                    _print_data(f"{path} was also edited by you or by another program\n")
                elif assumed:
                    _print_data(f"{path} was written by a command, or by you while it ran\n")
                _print_data(diff or f"{path} was {kind}\n")
        elif args.request:
            turn, _, step = args.request.partition(".")
            if not (turn.isdecimal() and step.isdecimal()):
                raise ConfigError("--request takes a turn and a step, such as 2.1.")
            request = await self.query.request(info.id, int(turn), int(step))
            _print(requests.header_text(request.header))
            _print("\n".join(map(requests.message_text, request.messages)))
        else:
            from dsh_plugins.sessions.export import plain_text

            _print(plain_text(self.sessions, info, args.full))

    async def _cost(self, args: Namespace) -> None:
        cost = await self.query.cost(self._id(args.id))
        if not args.json:
            _print(reports.cost_report(cost))
            return
        lists = {
            key: [item._asdict() for item in getattr(cost, key)] for key in ("shares", "misses")
        }
        _print_json(cost._asdict() | {"usage": encode_usage(cost.usage)} | lists)

    async def _fork(self, args: Namespace) -> None:
        _print(self.query.fork(self._id(args.id), args.turn).id)

    async def _import(self, args: Namespace) -> None:
        setups = self.ctx.require(Setups)
        if not args.list:
            _print(id := setups.import_session(self._here, args.source))
            return self.ctx.notice(f"go on with it: dsh --session-id {id}")
        if not (found := list(islice(setups.other_sessions(self._here), args.limit))):
            self.ctx.notice(f"neither Claude Code nor Codex has a conversation in {self._here}.")
        for other in found:
            when = reports.local_time(other.changed_at * 1000)
            _print(f"{other.id}  {when}  {other.product:<11}  {other.title}")
        return None

    async def _rename(self, args: Namespace) -> None:
        self.query.rename(self._id(args.id), args.title)

    async def _rewind(self, args: Namespace) -> None:
        from dsh_plugins.sessions.checkpoints import command

        with self.sessions.writing(self._id(args.id)) as session:
            _print(await command.run(self.ctx.require(Checkpoints), session, args))

    async def _replay(self, args: Namespace) -> int:
        from dsh_plugins.sessions.replay.run import Options, replay

        info = log_file.read_info(self._log(args.id))
        events = list(self.sessions.read(info))
        options = Options(args.folder, args.run_tools, args.trust)
        compared, difference = await replay(self.ctx, info, events, options)
        _print(difference or f"{counted(compared, 'request')} replayed, with no difference.")
        return 1 if difference else 0

    async def _check(self, args: Namespace) -> int:
        from dsh_plugins.sessions.check import check

        path = self.sessions.path_of(self._id(args.id))
        found = check(path, self._here, repair=not args.dry_run)
        lines = [f"{path}: the log matches what was sent in {counted(found.matched, 'request')}."]
        lines += reports.some(found.damage)
        if found.unverifiable:
            lines.append(f"{counted(found.unverifiable, 'request')} cannot be compared.")
        if found.mismatches:
            lines.append(
                f"The log has been changed: it no longer matches what was sent in"
                f" {counted(len(found.mismatches), 'request')}, first in {found.mismatches[0]}."
            )
        if found.original:
            lines.append(f"Repaired. The original is kept as {found.original}.")
        _print("\n".join(lines))
        return 1 if found.mismatches or (found.damage and not found.original) else 0

    async def _export(self, args: Namespace) -> None:
        by_ending: Any = _FORMATS.get(Path(args.output or "").suffix.lower(), "markdown")
        text = await self.query.export(self._id(args.id), args.format or by_ending)
        if args.output in (None, "-"):
            _print_data(text)
            return
        try:
            with open(args.output, "xb", opener=log_file.private) as file:
                file.write(text.encode(errors="replace"))
        except OSError as error:
            problem = f"{args.output} cannot be written: {error.strerror}. Name another file."
            raise SessionError(problem, "SESSION_IO") from error

    async def _delete(self, args: Namespace) -> int:
        id = self._id(args.id)
        if args.id is None and not args.yes:
            if not sys.stdin.isatty():
                raise ConfigError(f"this would delete {id} for good. Name it, or add --yes.")
            if not confirm(f"Delete {id} for good?", yes=False):
                return 1
        await self.query.delete(id)
        _print(f"Deleted {id}.")
        return 0

    @property
    def _here(self) -> str:
        return str(self.ctx.launch.cwd)

    def _log(self, given: str | None) -> Path:
        """Find the log of a stored session, or take the path of an exported one."""
        if given and (os.sep in given or given.lower().endswith(".jsonl")):
            return Path(given)
        return self.sessions.path_of(self._id(given))

    def _id(self, given: str | None) -> str:
        if given is None:
            for path, _ in self.sessions.logs(self._here):
                with contextlib.suppress(SessionError):  # a damaged one is the one to check
                    if log_file.read_info(Path(path)).origin == "subagent":
                        continue
                return Path(path).parent.name
            problem = f"there is no session in {self._here}. See `dsh session list --all`."
            raise SessionError(problem, "SESSION_NOT_FOUND")
        try:
            return self.sessions.path_of(given).parent.name
        except SessionError:
            paths = {os.path.basename(os.path.dirname(p)): p for p in self.sessions.log_paths()}
            like = [id for id in paths if id.startswith(given) or id.endswith(given)]
            like = [id for id in like if os.path.exists(paths[id])]
            if len(given) < 4 or not like:
                raise
        if len(like) > 1:
            raise ConfigError(f"{given} matches {listed(like, 5)}. Type more of the id.")
        return like[0]


def _print(text: str) -> None:
    print(printable(json.well_formed(text)))


def _print_data(text: str) -> None:
    sys.stdout.write(printable(text) if sys.stdout.isatty() else text)


def _print_json(value: object) -> None:
    _print_data(json.dumps(value).decode() + "\n")


def _summary_json(summary: Summary) -> Json:
    info = summary.info
    times = {"createdAt": info.created_at, "updatedAt": summary.updated_at}
    place = {"cwd": info.cwd, "path": str(info.path), "parent": info.parent, "origin": info.origin}
    return {"id": info.id, "title": summary.title, "turns": summary.turns, **times, **place}
