"""The `dsh` command: choose a profile, boot it, and run its app."""

import argparse
import os
import re
import signal
import sys
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn

import trio

from dsh_core.config.profiles import (
    DEFAULT_PROFILE,
    Profile,
    command_profile,
    compose,
    find_profile,
    profile_files,
)
from dsh_core.discovery import Installed
from dsh_core.kernel import launch_from
from dsh_core.loader import boot
from dsh_core.tasks import open_nursery
from dsh_core.wording import describe, tell
from dsh_hookspecs.errors import ConfigError, DshError
from dsh_hookspecs.launch import Launch

USAGE = "dsh [--profile] NAME [--patch FILE]... [--dump-config] [arguments]"


class Invocation(NamedTuple):
    profile: str | None
    patches: list[Path]
    dump: str | None
    arguments: list[str]
    may_be_task: bool = False
    """Whether `profile` came without `--profile`."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ConfigError(f"{message}. See `{self.prog} --help`.")


def parse(argv: Sequence[str]) -> Invocation:
    """Take the launcher's own flags from anywhere before `--`, and leave the rest to the app."""
    profile = dump = None
    patches: list[Path] = []
    arguments: list[str] = []
    tokens, may_be_task = iter(argv), False
    for token in tokens:
        flag, _, value = token.partition("=")
        is_first = profile is None and not arguments
        if flag == "--patch" or (flag == "--profile" and profile is None):
            if not (value := value or next(tokens, "")):
                raise ConfigError(f"{flag} needs a value. Usage: {USAGE}")
            if flag == "--patch":
                patches.append(Path(value))
            else:
                profile = value
        elif token in ("--dump-config", "--dump-default-config"):
            dump = token
        elif is_first and not token.startswith("-"):
            profile, may_be_task = token, True
        else:
            arguments += [token, *tokens] if token == "--" else [token]
    return Invocation(profile, patches, dump, arguments, may_be_task)


def run(argv: Sequence[str]) -> int:
    try:
        return _run(parse(argv))
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or the flush at exit fails again
        return 128 + signal.SIGPIPE
    except Exception as error:
        if os.environ.get("DSH_DEBUG"):
            raise
        tell(describe(error))
        return error.exit_code if isinstance(error, DshError) else 1


def _run(invocation: Invocation) -> int:
    name, patches, dump_flag, arguments, may_be_task = invocation
    launch = launch_from()
    is_phrase = may_be_task and not re.fullmatch(r"[\w./:-]*", name or "", re.ASCII)
    installed = Installed.for_profile(name if name and not is_phrase else DEFAULT_PROFILE, launch)
    if name and may_be_task and name not in profile_files(launch, installed):
        if is_phrase or _is_task_of_one_word(name, invocation, launch, installed):
            return _run(Invocation(None, patches, dump_flag, [name, *arguments]))
    elif is_phrase:  # a profile has this name, and may have packages of its own
        return _run(invocation._replace(may_be_task=False))
    if name is None and arguments in (["-V"], ["--version"]):
        import importlib_metadata

        print(importlib_metadata.version("dsh-harness"))
        return 0
    if name is None and (
        arguments in (["-h"], ["--help"]) or DEFAULT_PROFILE not in installed.profiles()
    ):
        from dsh_core.overview import overview

        usage = f'usage: dsh ["TASK"] [-c]\n       {USAGE}'
        print(f"{usage}\n\n{overview(launch, installed)}\n\n`dsh NAME --help` says more.")
        return 0
    if name and not dump_flag and name not in profile_files(launch, installed):
        profile = command_profile(name, launch, installed)
    else:
        profile = find_profile(name or DEFAULT_PROFILE, launch, installed)
    if dump_flag is None:
        if profile.stdio == "protocol" and not {"-h", "--help"} & set(arguments):
            from dsh_core.stdio import reserve_stdio

            reserve_stdio()
        return trio.run(_run_until_signal, profile, invocation, installed)
    if arguments:
        raise ConfigError(f"{dump_flag} starts nothing, so leave out {arguments[0]!r}.")
    from dsh_core.config.dump import dump

    if dump_flag == "--dump-default-config":
        profile, patches = profile._replace(layers="none"), []
    composition = compose(profile, patches, launch, installed)
    for warning in composition.warnings:
        tell(warning)
    print(dump(composition.rows), end="", flush=True)
    return 0


def _is_task_of_one_word(
    word: str, invocation: Invocation, launch: Launch, installed: Installed
) -> bool:
    """Accept `dsh hello` only from a person at a terminal, and never for a mistyped command."""
    following = next(iter(invocation.arguments), "-")
    is_alone = following.startswith("-") and following not in ("-h", "--help")
    if not (is_alone and os.isatty(0) and os.isatty(1)) or invocation.dump:
        return False
    from dsh_core.overview import resembles_command

    return not resembles_command(word, launch, installed, invocation.patches)


async def _run_until_signal(profile: Profile, invocation: Invocation, installed: Installed) -> int:
    work = trio.CancelScope()
    received: list[int] = []

    async def watch(signals: AsyncIterator[int]) -> None:
        async for number in signals:
            if received:  # the user will not wait for the teardown
                os._exit(128 + number)
            received.append(number)
            work.cancel()

    handled = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as nohup leaves it
        handled.append(signal.SIGHUP)
    with trio.open_signal_receiver(*handled) as signals:
        async with open_nursery() as nursery:
            nursery.start_soon(watch, signals)
            with work:
                code = await _run_app(profile, invocation, installed)
            nursery.cancel_scope.cancel()
    return 128 + received[0] if received else code


async def _run_app(profile: Profile, invocation: Invocation, installed: Installed) -> int:
    patches, arguments = invocation.patches, invocation.arguments
    async with boot(profile, patches, installed=installed, arguments=arguments) as ctx:
        parser = _Parser(f"dsh {profile.name}", description=profile.summary, allow_abbrev=False)
        parser.add_argument("--patch", metavar="FILE", help="apply one more patch file")
        parser.add_argument("--dump-config", action="store_true", help="print the rows and exit")
        try:
            ctx.hooks.cli_options(parser=parser)
            args = ctx.loader.args = parser.parse_args(arguments)
        except SystemExit as stop:  # --help, or parser.exit
            return int(stop.code or 0)
        await ctx.hooks.cli_parsed(args=args)
        if (app := ctx.get("app")) is None:
            raise ConfigError(f"the profile {profile.name!r} has no app. Add a bundle with one.")
        ctx.kernel.pin("app")
        code: int = await app.main(args)
        sys.stdout.flush()
        return code
