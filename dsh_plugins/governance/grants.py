"""Works out what a call's `sandbox_permissions` ask for, and which rule decides about that."""

from collections.abc import Sequence
from typing import NamedTuple

from dsh_hookspecs.approval import Rule
from dsh_hookspecs.execution import Fs, SandboxPolicy
from dsh_plugins.governance import rules
from dsh_plugins.kit import Deny, ToolCall
from dsh_plugins.kit.calls import text_of


class Grant(NamedTuple):
    granted: str
    """The value for `ToolCall.granted`: a preset, `secrets`, `readable:PATH` or `writable:PATH`."""
    wording: str
    """What the user is told that the call asks."""
    rule: Rule | None


async def grant_for(
    call: ToolCall, known: Sequence[Rule], subjects: Sequence[rules.Subject]
) -> Grant | Deny:
    wanted, policy = call.granted or "", call.agent.ctx.require(SandboxPolicy).for_call(call)
    limited = Deny(f"you are limited to {policy.mode} for now, and cannot ask for more access.")
    if wanted in ("readable", "writable"):
        is_futile = wanted == "writable" and policy.mode == "read-only"
        return limited if is_futile else await _path_grant(call, wanted, known)
    rule = rules.decide(known, call, subjects, wanted)
    if wanted == "secrets":
        return Grant(wanted, "for the real secrets in .env files and in variables", rule)
    return Grant(wanted, f"for {wanted}", rule) if policy.mode == wanted else limited


async def _path_grant(call: ToolCall, kind: str, known: Sequence[Rule]) -> Grant | Deny:
    ctx, cwd = call.agent.ctx, call.agent.cwd
    if not (given := text_of(call.arguments, "sandbox_path").strip()):
        return Deny(f"sandbox_permissions: {kind} needs sandbox_path, the file or folder to open.")
    fs, policy = ctx.require(Fs), ctx.require(SandboxPolicy).for_agent(call.agent)
    path, home = await fs.resolve(given, cwd), await fs.resolve("~", cwd)
    for folder in policy.writable:  # as after the answer "always": there is nothing to grant
        if f"{path}/".startswith(f"{await fs.resolve(folder, policy.workspace)}/"):
            return Grant("", "", Rule("allow", f"writable({folder})"))
    # Where an agent can write, it could later put a link to anywhere in the path's place.
    for own in (policy.workspace, "$TMPDIR/..", policy.state, str(ctx.launch.home)):
        if own and f"{path}/".startswith(f"{await fs.resolve(own, policy.workspace)}/"):
            return Deny(f"{path} cannot be opened this way. Name a path of the user's own.")
    subject = rules.Subject(kind, path, (path.replace(home, "~", 1),), (f"{path}/",))
    own_rules = [rule for rule in known if rules.parse(rule.text).tool == kind]
    verb = "read" if kind == "readable" else "write in"
    rule = rules.decide(own_rules, call, [subject], None)
    return Grant(f"{kind}:{path}", f"to {verb} {path}", rule)
