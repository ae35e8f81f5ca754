"""The world that tools work in: files, processes, and the policy that confines both.

Paths are absolute strings of that world, which need not be this machine.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, TypedDict, Unpack

if TYPE_CHECKING:
    from dsh_hookspecs import Undo
    from dsh_hookspecs.agents import Agent
    from dsh_hookspecs.tools import ToolCall

Mode = Literal["read-only", "workspace-write", "danger-full-access"]


class Policy(NamedTuple):
    """What may be touched. Of the paths that hold a file, the deepest decides."""

    mode: Mode
    workspace: str
    writable: tuple[str, ...] = ()
    """Folders beside the workspace."""
    protected: tuple[str, ...] = ()
    """Readable and never writable, since they run outside the sandbox later."""
    secrets: tuple[str, ...] = ()
    """Not even readable. A leading `~` is the user's home in that world."""
    readable: tuple[str, ...] = ()
    """Exceptions inside secret folders."""
    network: bool = True
    pass_env: tuple[str, ...] = ()
    """Variables that commands get although their names suggest a secret."""
    compartment: str = ""
    """Commands of other compartments cannot see its processes, or write in its $TMPDIR."""
    session: str = ""
    """The topmost session that it is for. A narrower preset there ends its processes."""
    enclosure: str = ""
    """Another agent's workspace that holds this one, and could turn it into a link."""


class SandboxPolicy(Protocol):
    mode: Mode
    """The default preset."""

    def preset(self, agent: Agent) -> Mode:
        """The mode that was chosen for an agent, before any adjustment."""

    def secret_paths(self) -> tuple[str, ...]:
        """What no confined agent may read, spelled as in `Policy.secrets`."""

    def for_agent(self, agent: Agent) -> Policy: ...

    def for_call(self, call: ToolCall) -> Policy:
        """The agent's policy, widened by what was granted to this call."""

    def protect(self, path: str) -> Undo:
        """Keep agents from changing a file that runs outside the sandbox, such as a hook."""

    def adjust(self, change: Callable[[Agent, Policy], Policy]) -> Undo:
        """Have the last word on the policies of the caller's scope, even after a grant."""


class FileInfo(NamedTuple):
    path: str
    """With every link resolved."""
    kind: Literal["file", "folder", "other"]
    size: int
    version: str
    """Differs once the file has changed."""


class FileReader(Protocol):
    info: FileInfo

    async def read(self, size: int) -> bytes:
        """Up to `size` more bytes; none at the end."""


class FileWriter(Protocol):
    path: str

    async def write(self, data: bytes) -> None: ...


class Fs(Protocol):
    """Every method judges the resolved path, and raises `ToolError` with an `FS_` code."""

    async def resolve(self, path: str, cwd: str) -> str:
        """Make a path absolute, with `~` and links resolved. It need not exist."""

    async def stat(self, path: str, policy: Policy) -> FileInfo | None: ...

    def open(self, path: str, policy: Policy) -> AbstractAsyncContextManager[FileReader]:
        """Read a regular file."""

    async def write(self, path: str, data: bytes, policy: Policy, version: str | None) -> FileInfo:
        """Replace a file atomically, keeping its mode and the links to it.

        It must still have that `version` or, given None, must not exist.
        """

    def scratch_file(self, prefix: str) -> AbstractAsyncContextManager[FileWriter]:
        """A new private file that every policy can read, and that goes when the run ends.

        Providers' keys are redacted, so an unfinished last line is written only at the close.
        """


class Command(NamedTuple):
    argv: Sequence[str]
    cwd: str
    env: Mapping[str, str] = {}
    """Added to the scrubbed environment."""
    stdin: bool = False
    """Give it a pipe, not an empty input."""
    terminal: tuple[int, int] | None = None
    """Rows and columns of a terminal to run it on; all output then comes as `stdout`."""


class Output(Protocol):
    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        """Wait for more; none means that every writer has closed it."""


class Process(Protocol):
    notices: Sequence[str]
    """What the sandbox has to say about it, once it has ended."""

    @property
    def stdout(self) -> Output: ...

    @property
    def stderr(self) -> Output: ...

    async def send(self, data: bytes) -> None:
        """Raises BrokenPipeError once it takes no more input."""

    async def close_stdin(self) -> None: ...

    async def signal(self, number: int) -> None:
        """Signal its process group."""

    async def signal_foreground(self, number: int) -> None:
        """Signal the group in the foreground of its terminal."""

    async def wait(self) -> int:
        """Its exit code, or minus the signal that ended it."""


class Completed(NamedTuple):
    """The outcome of a command that has ended."""

    code: int
    """The exit code, or minus the signal that ended the command."""
    timed_out: bool
    notices: Sequence[str] = ()
    """What the sandbox reports about it, such as a change that was undone."""
    stdout: str = ""
    stderr: str = ""


class RunOptions(TypedDict, total=False):
    """The keyword arguments of `Subprocess.run`."""

    timeout: float
    """Seconds after which the command is stopped. The default is 120."""
    input: str
    """The text for its standard input. The default is no input."""
    max_bytes: int
    """How much of stdout to keep (default: 30,000), with half as much of stderr. Longer output
    loses its middle, where a note names a file that holds all of it."""
    on_output: Callable[[bytes], None]
    """Called with each piece of either stream as it arrives."""


class Subprocess(Protocol):
    async def run(
        self, command: Command, policy: Policy, **options: Unpack[RunOptions]
    ) -> Completed:
        """Run a confined command to its end. A failure or a timeout is a result, not an error."""

    def spawn(self, command: Command, policy: Policy) -> AbstractAsyncContextManager[Process]:
        """Start a confined command. Leaving the block ends its group if it still runs."""

    def program(self, name: Literal["python", "rg"]) -> str:
        """How to name, in this world, a program that the harness brings along."""
