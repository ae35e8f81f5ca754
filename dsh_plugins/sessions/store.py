"""The `sessions` service: logs under `sessions/FOLDER/ID/session.jsonl`, private to the user."""

import contextlib
import hashlib
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from dsh_core import Loader
from dsh_hookspecs.agents import Agent, AgentOptions, TurnEnd
from dsh_hookspecs.errors import SessionError
from dsh_hookspecs.events import Event, ReplyChunk, SessionReopened
from dsh_hookspecs.execution import Fs, Policy
from dsh_hookspecs.sessions import Session, SessionInfo
from dsh_plugins.kit import Context, Service, hookimpl, inject, plugin, with_caller
from dsh_plugins.sessions import log_file
from dsh_plugins.sessions.log_file import LOG_NAME
from dsh_plugins.sessions.session import OpenSession, now

LogFile = tuple[str, os.stat_result]
WORKSPACE_INODE = "workspace-inode"
"""The file beside a log by which its workspace is recognized after it has been renamed."""
_VALID_ID = re.compile(r"\w[\w.:@-]{0,127}", re.ASCII)


@plugin
class SessionStore(Service):
    name = "sessions"
    ctx: Context = inject()
    root: Path = Path("sessions")
    """Where logs are kept. A relative path starts at `$DSH_HOME`."""

    def apply(self, ctx: Context) -> None:
        self.root = ctx.launch.home / self.root
        self._open: dict[str, Session] = {}
        self._moved_from: dict[str, str] = {}

    @with_caller
    def create(
        self,
        caller: Context,
        cwd: str,
        *,
        id: str | None = None,
        parent: str | None = None,
        origin: str | None = None,
        seed: Sequence[Event] = (),
        temporary: bool = False,
    ) -> Session:
        if id is not None and self._locate(id):
            raise SessionError(f"the session {id} exists already. Resume it.", "SESSION_EXISTS")
        id = id or f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(4).hex()}"
        root = _temporary_folder(caller) if temporary else self.root
        folder = root / folder_name(cwd) / id
        try:
            for private in (self.ctx.launch.home, root, folder.parent, folder):
                private.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            message = f"{folder} cannot be made: {error.strerror}. Set DSH_HOME to another folder."
            raise SessionError(message, "SESSION_IO") from error
        if origin != "subagent":
            with contextlib.suppress(OSError):  # the workspace may be on another machine
                inode = inode_of(cwd)
                (folder / WORKSPACE_INODE).write_text(inode)
        copies = _without_gaps(seed)
        loader = self.ctx.get(Loader)
        profile = loader.profile.name if loader else None
        info = SessionInfo(id, folder / LOG_NAME, cwd, now(), parent, origin, len(copies), profile)
        writer = log_file.LogWriter(info.path, create=True)
        with _opening(caller, info, writer) as session:
            writer.write(b"".join([log_file.first_line(info), *map(log_file.event_line, copies)]))
            for event in copies:
                session.apply(event)
        return session

    @with_caller
    def open(self, caller: Context, id: str) -> Session:
        info = self.find(id)
        writer = log_file.LogWriter(info.path, create=False)
        with _opening(caller, info, writer) as session:
            for event in writer.recover():
                try:
                    session.apply(event)
                except log_file.MALFORMED as error:
                    raise log_file.damaged(info.path, event.seq + 2) from error
        return session

    def find(self, id: str) -> SessionInfo:
        return log_file.read_info(self.path_of(id))

    def list(self, cwd: str | None = None) -> Iterator[SessionInfo]:
        for path, _ in self.logs(cwd):
            try:
                yield log_file.read_info(Path(path))
            except SessionError as error:
                self.ctx.notice(str(error))

    def read(self, info: SessionInfo) -> Iterator[Event]:
        return self.follow(info)()

    def follow(self, info: SessionInfo) -> Callable[[], Iterator[Event]]:
        return log_file.Tail(info.path).read

    def in_use(self, info: SessionInfo) -> bool:
        return log_file.is_locked(info.path)

    # For the other plugins of this layer

    def logs(self, cwd: str | None = None) -> Sequence[LogFile]:
        """List the logs, newest first, without the empty ones of runs that died at once."""
        logs = []
        for path in self.log_paths(cwd):
            try:
                status = os.stat(path)
            except OSError:
                continue
            if status.st_size:
                logs.append((path, status))
        return sorted(logs, key=_last_written, reverse=True)

    def log_paths(self, cwd: str | None = None) -> Sequence[str]:
        """List the paths at which there may be a log, without checking any."""
        folders = [str(self.root / folder_name(cwd))] if cwd else _inside(str(self.root))
        return [f"{session}/{LOG_NAME}" for folder in folders for session in _inside(folder)]

    def path_of(self, id: str) -> Path:
        if path := self._locate(id):
            return path
        message = f"there is no session {id} in {self.root}. See `dsh session list --all`."
        raise SessionError(message, "SESSION_NOT_FOUND")

    @contextlib.contextmanager
    def writing(self, id: str) -> Iterator[Session]:
        """Use a session that is already open in this tree, or else open it for the block."""
        if id in self._open:
            yield self._open[id]
        else:
            with contextlib.closing(self.ctx.sessions.open(id)) as session:
                yield session

    @hookimpl(trylast=True)
    async def agent_workspace(self, options: AgentOptions) -> None:
        """Before `--continue` in a renamed folder, bring its newest session to the new name."""
        here = options.cwd or str(self.ctx.launch.cwd)
        if options.resume and not (options.session_id or options.parent or self.logs(here)):
            from dsh_plugins.sessions.relocation import newest_before_rename, relocate

            if info := newest_before_rename(self, here):
                relocate(self, info, here)
                self._moved_from[info.id] = info.cwd

    @hookimpl(tryfirst=True)
    async def agent_scope(self, options: AgentOptions) -> None:
        """Move a session that is being resumed to the caller's folder, if its own is gone."""
        if not (options.resume and options.session_id) or options.parent:
            return
        info, fs = self.find(options.session_id), self.ctx.get(Fs)
        here = options.cwd or str(self.ctx.launch.cwd)
        if info.cwd == here or os.path.isdir(info.cwd):
            return
        if fs and await fs.stat(info.cwd, Policy("read-only", info.cwd)):  # on another machine
            return
        # An app that lists the sessions of all folders may have been started anywhere.
        if not (options.cwd or options.choices.get("session_id") == info.id):
            problem = f"the folder of this session, {info.cwd}, is gone. If it was moved, run"
            problem += f" `dsh --session-id {info.id}` in its new place."
            raise SessionError(problem, "WORKSPACE_GONE")
        from dsh_plugins.sessions.relocation import relocate

        relocate(self, info, here)
        self._moved_from[info.id] = info.cwd

    @hookimpl
    def agent_created(self, agent: Agent) -> None:
        if old := self._moved_from.pop(agent.id, None):
            cwd = agent.session.info.cwd
            self.ctx.notice(f"{old} is gone, so the session goes on in {cwd}.")
            agent.inject(f"The workspace has moved from {old} to {cwd}. Do not use the old path.")

    @hookimpl
    def session_created(self, session: Session) -> None:
        self._open[session.id] = session

    @hookimpl
    def session_disposed(self, session: Session) -> None:
        self._open.pop(session.id, None)

    def _locate(self, id: str) -> Path | None:
        if not _VALID_ID.fullmatch(id):
            message = (
                f"{id!r} is not a valid session id. Use up to 128 letters, digits and . : @ - _"
            )
            raise SessionError(message, "SESSION_NOT_FOUND")
        here = self.root / folder_name(str(self.ctx.launch.cwd)) / id / LOG_NAME
        if here.exists():
            return here
        paths = (f"{folder}/{id}/{LOG_NAME}" for folder in _inside(str(self.root)))
        return next(map(Path, filter(os.path.exists, paths)), None)


@contextlib.contextmanager
def _opening(
    caller: Context, info: SessionInfo, writer: log_file.LogWriter
) -> Iterator[OpenSession]:
    session = OpenSession(caller, info, writer)
    try:
        yield session
        caller.hooks.session_created(session=session)
        if session.next_seq:
            session.end_turn(TurnEnd("interrupted"))
            session.log(SessionReopened())
    except BaseException:
        session.close()
        raise


def _temporary_folder(owner: Context) -> Path:
    import tempfile

    folder = tempfile.TemporaryDirectory(prefix="dsh-session-")
    owner.on_unload(folder.cleanup)
    return Path(folder.name)


def _without_gaps(seed: Sequence[Event]) -> list[Event]:
    """Fill the gaps in a seed with empty chunks, since events refer to each other by `seq`."""
    copies: list[Event] = []
    for event in seed:
        gap = range(len(copies), event.seq)
        copies += [Event(ReplyChunk.type, seq, event.time, {"deltas": []}) for seq in gap]
        copies.append(event._replace(seq=len(copies)))
    return copies


def inode_of(folder: str) -> str:
    """Name a folder by what a rename leaves as it is."""
    status = os.stat(folder)
    return f"{status.st_dev}:{status.st_ino}"


def folder_name(cwd: str) -> str:
    """Name the folder for a workspace's logs. A hash ensures that /a/b and /a-b stay apart."""
    readable = re.sub(r"[^\w.]+", "-", cwd, flags=re.ASCII).strip("-")[-80:]
    return f"{readable}-{hashlib.sha256(os.fsencode(cwd)).hexdigest()[:8]}"


def _last_written(log: LogFile) -> tuple[int, str]:
    path, status = log
    return status.st_mtime_ns, path


def _inside(folder: str) -> list[str]:
    try:
        return [f"{folder}/{name}" for name in os.listdir(folder)]
    except OSError:
        return []
