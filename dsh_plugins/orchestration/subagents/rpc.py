"""What the providers `acp` and `dsh-sdk` share: a confined program that speaks JSON-RPC."""

import contextlib
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence

import attrs
import trio

from dsh_hookspecs.errors import DshError
from dsh_hookspecs.execution import Command
from dsh_hookspecs.subagents import Subagent
from dsh_plugins.kit import Context, ToolError
from dsh_plugins.kit.jsonrpc import Method, Peer
from dsh_plugins.kit.rpc_process import open_program
from dsh_plugins.orchestration.subagents.programs import confinement, with_own_home

SERVICES = ("subagents", "subprocess", "credentials")
_START_SECONDS = 60


@attrs.define(kw_only=True)
class Settings:
    name: str
    """What the model calls this kind of agent."""
    description: str
    command: Sequence[str]
    api_key_env: str = ""
    """The name of the one credential that it is given."""
    home_variable: str = ""
    """A variable to point at a private folder, for a program that must write to its home."""
    env: Mapping[str, str] = attrs.field(factory=dict)


@contextlib.asynccontextmanager
async def connect(
    ctx: Context,
    settings: Settings,
    child: Subagent,
    methods: Mapping[str, Method],
    readable: Sequence[str] = (),
) -> AsyncIterator[Peer]:
    if child.role.tools is not None or child.role.disallowed_tools:
        raise ToolError(f"{settings.name} takes no list of tools.", "INVALID_ARGS")
    policy = confinement(settings.name, child)
    policy = policy._replace(readable=(*policy.readable, *readable))
    argv, key = settings.command, settings.api_key_env
    if settings.home_variable:
        argv = with_own_home(settings.home_variable, settings.name, argv)
    env = {key: ctx.credentials.resolve(key)} if key else {}
    command = Command(argv, child.cwd, {**env, **settings.env})
    async with open_program(ctx.subprocess, command, policy, methods) as peer:
        yield peer


@contextlib.contextmanager
def failures(ctx: Context, name: str, *, starting: bool = False) -> Iterator[None]:
    """Turn any failure of the program into an error that has its name, and not its key."""
    try:
        with trio.fail_after(_START_SECONDS) if starting else contextlib.nullcontext():
            yield
        return
    except trio.TooSlowError:
        cause = f"it did not answer in {_START_SECONDS} s. Check its `command`."
    except (LookupError, TypeError, AttributeError):
        cause = "its answer does not fit the protocol. Check its `command`."
    except DshError as error:
        cause = ctx.credentials.redact(str(error))
    raise ToolError(f"{name} failed: {cause}", "SUBAGENT_FAILED")
