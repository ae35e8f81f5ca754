"""Says what the sandbox refused, going by a command's output and by the rules that it ran under.

An error's words alone prove nothing, since a test can print "Permission denied". So a path that
the error names must be one that the rules close, and that the user could have used.
"""

import os
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from dsh_core.secrets import MASK
from dsh_hookspecs.execution import Policy
from dsh_plugins.execution.access import Level, absolute, is_within, upwards
from dsh_plugins.execution.policy_rules import PolicyRules
from dsh_plugins.execution.running_sandbox import FINISH_CHECKOUT, RunningSandbox
from dsh_plugins.kit import path_globs

_READ_ONLY = r"(?i:read-only file ?system|EROFS)"
_BUSY = r"(?i:resource busy|EBUSY)"
_NOT_WRITABLE = r"(?i:write permission|not write?able)"
"""Tools such as gem and composer ask before they write, and then use words of their own."""
_BY_A_MOUNT = f"{_READ_ONLY}|{_BUSY}|{_NOT_WRITABLE}"
_DENIED = f"{_BY_A_MOUNT}|(?i:permission denied|EACCES|not permitted|EPERM)"
_REMOVAL = rf"(?i)\b(remove|move|unlink|rmdir|rename)\b|{_BUSY}"
_MISSING = r"(?i:no such file|ENOENT|not found|does not exist|cannot find|could not find)"
_NO_NETWORK = (
    r"(?i)network is unreachable|could not resolve|name resolution|ENOTFOUND|EAI_AGAIN|dns error"
    r"|ENETUNREACH|failed to establish a new connection|socket: permission denied|getaddrinfo"
    r"|(could not|couldn't|failed to) connect|connect EACCES"
)
_NO_KEY = (
    r"(?i)failed to sign the data|couldn't load public key|permission denied \(publickey"
    r"|host key verification failed|could not read username|unable to locate credentials"
    r"|gh auth login|npm (error|ERR!) code (E401|ENEEDAUTH)"
)
_NO_DAEMON = r"(?i)connect to the docker daemon|connection to your authentication agent"
_REJECTED = (
    r"(?i)authentication failed|access denied for user|unauthorized|invalid api key"
    r"|(http|status|code|error)\W{1,3}40[17]\b"
)
_PATH = r"""(?<=['"`‘])[^'"`’\n]{1,1000}(?=['"`’])|[^\s'"`‘’:,;()\[\]<>=]{1,1000}"""
_MAX_LINES, _MAX_NOTES = 40, 3
_LINES_BEFORE = 4
"""cargo names the file some lines above the cause."""
_ASK = "call again with sandbox_permissions"
_USE_FILE_TOOLS = f"Use the file tools on it, or {_ASK}: secrets."


class Refusal(NamedTuple):
    for_model: str
    """What was refused, and how to ask for it."""
    for_user: str = ""
    """How to allow it, or what is left to do."""
    kind: str = ""
    """The user is told only about the first refusal of a kind."""


GUARDED = Refusal(
    "mounts kept a repository inside the workspace from being moved or deleted. They are lifted"
    " now, so run that again with the bash tool."
)


def refusals(output: str, cwd: str, sandbox: RunningSandbox, rules: PolicyRules) -> list[Refusal]:
    cwd = absolute(cwd, "/", sandbox.view.home)
    notes = [*dict.fromkeys(_about_paths(output, cwd, sandbox, rules))][:_MAX_NOTES]
    nameless = (line for line in output.splitlines() if "/" not in line)
    if not notes and any(re.search(_READ_ONLY, line) for line in nameless):
        notes.append(Refusal(f"{sandbox.policy.mode} refused a write. To ask the user, {_ASK}."))
    elif not notes and sandbox.view.masks and re.search(f"cannot rename .*{_BUSY}", output):
        notes.append(Refusal(f"commands cannot change a file with secrets. {_USE_FILE_TOOLS}"))
    return [*notes, *_about_the_rest(output, sandbox)]


def _about_paths(
    output: str, cwd: str, sandbox: RunningSandbox, rules: PolicyRules
) -> Iterator[Refusal]:
    lines = output.splitlines()
    errors = [n for n, line in enumerate(lines) if re.search(f"{_DENIED}|{_MISSING}", line)]
    for number in errors[-_MAX_LINES:]:
        line = lines[number][:4000]
        # Under mounts, "Permission denied" comes from a file's own mode.
        words = _BY_A_MOUNT if sandbox.helper.confinement.has_private_tmp else _DENIED
        is_denied = bool(re.search(words, line))
        above = lines[max(0, number - _LINES_BEFORE) : number] if line[0].isspace() else []
        for word in dict.fromkeys(re.findall(_PATH, "\n".join([*above, line])[-8000:])):
            is_named = "/" in word or "." in word.rstrip(".") or re.search(_as_name(word), line)
            if is_named and "\0" not in word:
                path = os.path.normpath(absolute(word, cwd, sandbox.view.home))
                is_program = is_denied and os.path.isfile(path) and os.access(path, os.X_OK)
                is_program = is_program and not sandbox.view.is_projects(path)
                if re.search(_DENIED, line) and _is_under_a_rule(path, sandbox.policy, rules):
                    yield Refusal(f"a rule of the user closes {path}. Do not try to get around it.")
                elif is_denied and re.search(_REMOVAL, line) and _is_guarded(path, sandbox):
                    yield GUARDED
                elif not is_program and (note := _about(path, is_denied, sandbox, rules)):
                    yield note


def _is_under_a_rule(path: str, policy: Policy, rules: PolicyRules) -> bool:
    denied = (text.split("\n") for text in (*policy.denied_reads, *policy.denied_edits))
    return any(path_globs.matches(globs, path, rules.workspace, rules.home) for globs in denied)


def _is_guarded(path: str, sandbox: RunningSandbox) -> bool:
    inner = sandbox.view.inner_git_folders
    return is_within(path, inner) or any(is_within(folder, [path]) for folder in inner)


def _as_name(word: str) -> str:
    """Match a plain word where tools put a file's name: in quotes, or just before the cause."""
    return rf"""['"`‘]{re.escape(word)}['"`’]|: {re.escape(word)}: [^:]*$"""


def _about(
    path: str, is_denied: bool, sandbox: RunningSandbox, rules: PolicyRules
) -> Refusal | None:
    view = sandbox.view
    if is_within(path, [view.home]) and not os.path.lexists(path):
        users = rules.home + path.removeprefix(view.home)
        if os.path.exists(users) and view.access.level(os.path.realpath(users)) is Level.HIDDEN:
            return _closed(users, rules, "Commands have a home of their own. ")
    path = os.path.realpath(path)
    level, exists = view.access.level(path), os.path.exists(path)
    if path in view.masks and is_denied:
        return Refusal(f"{path} holds secrets. {_USE_FILE_TOOLS}")
    if view.private_tmp and view.access.rule_for(path) == rules.access.rule_for(path) == rules.tmp:
        if sandbox.helper.confinement.has_private_tmp:
            is_users = exists and not os.path.exists(view.private_tmp + path.removeprefix("/tmp"))
            return _closed(path, rules, "Commands have a /tmp of their own. ") if is_users else None
        if is_denied and not exists:
            return Refusal("/tmp is closed on this machine. Put temporary files in $TMPDIR.")
    if level is Level.HIDDEN and exists:
        return _closed(path, rules)
    return _about_a_write(path, sandbox, rules) if is_denied else None


def _about_a_write(path: str, sandbox: RunningSandbox, rules: PolicyRules) -> Refusal | None:
    access, nearest = sandbox.view.access, next(filter(os.path.exists, upwards(path)))
    is_opened = access.level(path) is Level.WRITE
    if is_opened and os.path.exists(access.rule_for(path)):
        is_pinned = path in access.pinned() or any(is_within(m, [path]) for m in sandbox.view.masks)
        is_pinned = is_pinned and sandbox.helper.confinement.carves_out and path == nearest
        return Refusal(f"{path} holds protected files, so it must stay.") if is_pinned else None
    if not os.access(nearest, os.W_OK) or is_within(path, ["/dev", "/proc"]):
        return None
    if access.rule_for(path) in access.carved_out():
        problem = f"{path} is protected, since it later runs outside the sandbox."
        ask = f"{problem} To change it, {_ASK}: danger-full-access."
        if "/.git/" in f"{path}/":
            return Refusal(ask)
        left = f"If git was checking it out, `git restore {shlex.quote(path)}` finishes that."
        return Refusal(f"{ask} {FINISH_CHECKOUT}", f"{problem} {left}", path)
    if sandbox.policy.mode == "read-only":
        return Refusal(f"the preset is read-only, so {path} cannot be written. To ask, {_ASK}.")
    problem = f"{path} is outside the writable folders."
    if is_opened or nearest in rules.homes:  # to open a whole home would also show its secrets
        way = f"Use a place in the workspace or, to have it made, {_ASK}: danger-full-access."
        return Refusal(f"{problem} Only what exists can be opened. {way}")
    flag = f"--writable {shlex.quote(nearest)}"
    return Refusal(
        f"{problem} To ask the user, {_ASK}: writable and a sandbox_path, or have them pass {flag}."
    )


def _closed(path: str, rules: PolicyRules, reason: str = "") -> Refusal:
    # A secret file that the policy itself leaves open is another project's, and can be asked for.
    if not rules.is_closed(path) and rules.access.level(path) is Level.HIDDEN:
        return Refusal(f"{path} may hold secrets, so it is closed to you.")
    problem, flag = f"{path} is closed to commands.", f"--readable {shlex.quote(path)}"
    all_of_it = " `--readable ~` opens all of your home but the well-known secrets."
    return Refusal(
        f"{problem} {reason}To ask the user, {_ASK}: readable and a sandbox_path, or have them"
        f" pass {flag}.",
        f"{problem} To open it, pass {flag} or list it under `sandbox-policy.readable`."
        + all_of_it * rules.is_closed(path),
        "readable",
    )


def _about_the_rest(output: str, sandbox: RunningSandbox) -> Iterator[Refusal]:
    view, reveal = sandbox.view, f"{_ASK}: secrets, or have the user pass --reveal-secrets."
    leave = f"{_ASK}: danger-full-access."
    if re.search(_NO_NETWORK, output):
        if sandbox.helper.confinement.is_offline_for_secrets:
            file = next(iter(view.masks), "the workspace")
            reason = f"this machine's sandbox cannot mask the secrets in {file}"
            yield Refusal(f"commands are offline, since {reason}. For the network, {reveal}")
        elif not view.network:
            yield Refusal("the user has turned the network off for commands.")
    if re.search(_NO_KEY, output):
        problem = "commands cannot use the user's keys and credentials."
        yield Refusal(f"{problem} If this needs them, as signing or pushing does, {leave}")
    elif re.search(_NO_DAEMON, output):
        yield Refusal(f"the sockets of Docker and ssh-agent are closed. To ask, {leave}")
    elif (MASK in output and (view.masks or view.outside_masks)) or (
        re.search(f"{_REJECTED}|{MASK}", output) and _has_masks(sandbox)
    ):
        problem = f"the secrets in .env files and in variables are replaced by {MASK}."
        way = "To give commands the real ones, pass --reveal-secrets."
        yield Refusal(f"{problem} If a command needs them, {reveal}", f"{problem} {way}", "masks")


def _has_masks(sandbox: RunningSandbox) -> bool:
    masks_files = sandbox.view.masks and sandbox.helper.confinement.carves_out
    return bool(masks_files) or any(MASK in value for value in sandbox.env.values())
