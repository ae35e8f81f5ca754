"""What `dsh session rewind` and `/rewind` share."""

import os
import shlex
from argparse import ArgumentParser, Namespace
from typing import NoReturn

from dsh_hookspecs.errors import ConfigError
from dsh_hookspecs.session_query import Checkpoints
from dsh_hookspecs.sessions import Session
from dsh_plugins.sessions import reports
from dsh_plugins.sessions.command_line import add_rewind_flags

_USAGE = "/rewind [TURN | --undo] [--dry-run] [--force] [--force-path PATH] [--keep PATH]"


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ConfigError(f"{message}. Write: {_USAGE}")


def parse(arguments: str) -> Namespace:
    """Read the arguments of `/rewind`, where a turn's number and the switches may stand bare."""
    parser = _Parser(add_help=False, allow_abbrev=False)
    add_rewind_flags(parser)
    try:
        words = shlex.split(arguments)
    except ValueError as error:
        parser.error(str(error))
    for place, word in enumerate(words):
        if not place or words[place - 1] not in ("--turn", "--keep", "--force-path"):
            if word.isdecimal():
                words[place] = f"--turn={word}"
            elif word.lstrip("-") in ("undo", "force", "dry-run"):
                words[place] = f"--{word.lstrip('-')}"
    return parser.parse_args(words)


async def run(checkpoints: Checkpoints, session: Session, args: Namespace) -> str:
    """Rewind, undo or preview as the flags say, and return the report."""
    force, keep = (
        [os.path.relpath(os.path.join(session.info.cwd, path), session.info.cwd) for path in paths]
        for paths in (args.force_path, args.keep)
    )
    if args.dry_run or args.force or force or keep:
        preview = await checkpoints.preview(
            session, args.turn, undo=args.undo, force=force, keep=keep
        )
        named = {path for change in preview.changes for path in (change.path, change.to)}
        for path in {*force, *keep} - named:
            if not any(line.startswith(f"{path}: ") for line in preview.left):
                advice = "Name it from the workspace, as --dry-run lists it."
                raise ConfigError(f"{path} is not among the paths of this rewind. {advice}")
        if args.dry_run:
            return reports.preview_report(preview, args.undo)
        force += preview.conflicts if args.force else ()
    if args.undo:
        return reports.rewind_report(await checkpoints.undo(session, force=force, keep=keep), True)
    rewound = await checkpoints.rewind(session, args.turn, force=force, keep=keep)
    return reports.rewind_report(rewound, False)
