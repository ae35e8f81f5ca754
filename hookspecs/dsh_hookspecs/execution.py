"""Files and processes as tools see them, and the sandbox policy that confines both.

Paths are absolute strings on the machine where the tools run, which may be a remote one.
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
    """What an agent may read, write and reach. The deepest path that contains a file decides."""

    mode: Mode
    workspace: str
    writable: tuple[str, ...] = ()
    """Folders outside the workspace that may also be changed."""
    protected: tuple[str, ...] = ()
    """Paths that can be read but never changed, because they later run outside the sandbox."""
    secrets: tuple[str, ...] = ()
    """Paths that cannot be read. A leading `~` is the user's home where the tools run."""
    readable: tuple[str, ...] = ()
    """Paths that can be read although they lie in the user's home, in /tmp or in a secret."""
    network: bool = True
    pass_env: tuple[str, ...] = ()
    """Variables that commands get although their names suggest a secret."""
    compartment: str = ""
    """A group name. Commands in other groups cannot see its processes or write in its $TMPDIR."""
    session: str = ""
    """The id of the top-level session. If its preset is narrowed, these processes are ended."""
    enclosure: str = ""
    """Another agent's workspace that contains this one, and so could replace it with a link."""
    state: str = ""
    """The folder that keeps each project's stand-in home. Without one, a home lasts for one run."""
    reveals_secrets: bool = False
    """Whether the real values in `.env` files and inside variables are shown, and not masks."""
    browsing: str = ""
    """A folder outside the workspace that a command sees as the file tools do."""
    variables: tuple[str, ...] = ()
    """More of the environment, each as `NAME=value`. The rules about secrets apply to them too."""
    program_folders: tuple[str, ...] = ()
    """Folders to add at the end of `PATH`."""
    denied_reads: tuple[str, ...] = ()
    """The globs of each rule against reading, one a line. A sandbox closes their files if able."""
    denied_edits: tuple[str, ...] = ()
    """The same for rules against editing. See `dsh_plugins.kit.path_globs` for the syntax."""
    originals: tuple[str, ...] = ()
    """The folders of which the workspace is a copy. Their secret files are closed to commands."""

    def for_browsing(self, folder: str) -> Policy:
        """Return the policy for a program that searches or lists a folder for a file tool."""
        if self.mode == "danger-full-access":
            return self
        return self._replace(mode="read-only", network=False, browsing=folder)


class SandboxPolicy(Protocol):
    """The service that says which `Policy` applies to an agent or a call."""

    mode: Mode
    """The default preset."""

    def preset(self, agent: Agent) -> Mode:
        """Return the mode that was chosen for an agent, before any adjustment."""

    def secret_paths(self) -> tuple[str, ...]:
        """Return the paths that no confined agent may read, spelled as in `Policy.secrets`."""

    def for_agent(self, agent: Agent) -> Policy:
        """Return the policy that applies to an agent now."""

    def for_call(self, call: ToolCall) -> Policy:
        """Return the agent's policy, widened by what the user granted to this call."""

    def protect(self, path: str) -> Undo:
        """Keep agents from changing a file that runs outside the sandbox, such as a hook."""

    def adjust(self, change: Callable[[Agent, Policy], Policy]) -> Undo:
        """Add a function that changes policies in the caller's scope. It runs after any grant."""


class FileInfo(NamedTuple):
    """The facts about one file or folder."""

    path: str
    """The absolute path, with every symbolic link resolved."""
    kind: Literal["file", "folder", "other"]
    size: int
    version: str
    """An opaque value that changes whenever the file does."""
    links: int = 1
    """How many names the file has, counting its hard links."""


class FileReader(Protocol):
    """A file that is open for reading."""

    info: FileInfo

    async def read(self, size: int) -> bytes:
        """Read up to `size` more bytes. The result is empty at the end of the file."""


class FileWriter(Protocol):
    """A file that is open for writing."""

    path: str

    async def write(self, data: bytes) -> None:
        """Append bytes to the file."""


class Fs(Protocol):
    """The service for files. It checks each resolved path, and raises `ToolError` (`FS_...`)."""

    async def resolve(self, path: str, cwd: str) -> str:
        """Make a path absolute, with `~` and links resolved. It need not exist."""

    async def stat(self, path: str, policy: Policy) -> FileInfo | None:
        """Return the facts about a path, or None if nothing is there."""

    def open(self, path: str, policy: Policy) -> AbstractAsyncContextManager[FileReader]:
        """Open a regular file for reading, in an `async with` block.

        In a file such as `.env`, secret values are masked unless the policy reveals them.
        """

    async def write(self, path: str, data: bytes, policy: Policy, version: str | None) -> FileInfo:
        """Replace a file atomically, keeping its mode and the symbolic links to it.

        Hard links among the workspace's own files stay. Any others keep the old content.
        The file must still have the given `version`. If that is None, it must not exist.
        Secrets that `open` has masked get their real values back.
        """

    def scratch_file(self, prefix: str) -> AbstractAsyncContextManager[FileWriter]:
        """Create a private file that every policy can read. It is deleted when the run ends.

        Providers' keys are redacted, so an unfinished last line is written only at the close.
        """


class Command(NamedTuple):
    """A program to run, with its arguments and its working folder."""

    argv: Sequence[str]
    cwd: str
    env: Mapping[str, str] = {}
    """Variables to add to the environment, from which secrets have been removed."""
    stdin: bool = False
    """Whether it gets a pipe for `Process.send`. Otherwise its input is empty."""
    terminal: tuple[int, int] | None = None
    """Rows and columns of a terminal to run it on; all output then comes as `stdout`."""
    is_job: bool = False
    """Whether it runs in the background. Secret files that appear meanwhile are kept from it."""
    merges_output: bool = False
    """Whether its errors come as `stdout` too, so that all output keeps its order."""


class Output(Protocol):
    """One output stream of a process."""

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        """Wait for more bytes. The result is empty once every writer has closed the stream."""


class Process(Protocol):
    """A command that `Subprocess.spawn` has started."""

    notices: Sequence[str]
    """What the sandbox reports about the command, once it has ended."""

    @property
    def stdout(self) -> Output:
        """Its standard output."""

    @property
    def stderr(self) -> Output:
        """Its standard error."""

    async def send(self, data: bytes) -> None:
        """Write to its standard input. Raises BrokenPipeError if it takes no more input."""

    async def close_stdin(self) -> None:
        """Close its standard input, so that it reads the end of the input."""

    async def signal(self, number: int) -> None:
        """Send a signal to its process group."""

    async def signal_foreground(self, number: int) -> None:
        """Send a signal to the process group in the foreground of its terminal."""

    async def wait(self) -> int:
        """Wait for it to end. Return its exit code, or minus the signal that ended it."""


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
    """The service that runs commands under a `Policy`."""

    async def run(
        self, command: Command, policy: Policy, **options: Unpack[RunOptions]
    ) -> Completed:
        """Run a confined command to its end. A failure or a timeout is a result, not an error."""

    def spawn(self, command: Command, policy: Policy) -> AbstractAsyncContextManager[Process]:
        """Start a confined command. Leaving the `async with` block ends its process group."""

    def program(self, name: Literal["python", "rg"]) -> str:
        """Return the path or name of a program that comes with dsh, for use in `Command.argv`."""
