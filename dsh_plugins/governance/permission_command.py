"""`/permission`: shows and changes a session's preset and its project's rules."""

from dsh_core.wording import nearest
from dsh_hookspecs.approval import Permission
from dsh_hookspecs.execution import SandboxPolicy
from dsh_plugins.governance.permission import VERDICTS
from dsh_plugins.governance.sandbox_policy import PRESETS
from dsh_plugins.kit import Agent, ConfigError
from dsh_plugins.kit.lineage import ancestry


def run(permission: Permission, agent: Agent, line: str) -> str:
    folder = ancestry(agent)[-1].session.info.cwd
    word, _, rule = line.strip().partition(" ")
    word, rule = word.lower(), rule.strip()
    if word in PRESETS:
        permission.choose(agent, word)
    elif word in VERDICTS:
        permission.remember(folder, word, rule)
    elif word == "forget":
        permission.forget(folder, rule)
    elif word:
        hint = nearest(word, [*PRESETS, *VERDICTS, "forget"])
        raise ConfigError(f"/permission does not know {word!r}.{hint}")
    preset = permission.preset(agent)
    lines = [f"Preset: {preset}"]
    policy = agent.ctx.require(SandboxPolicy).for_agent(agent)
    if policy.mode != preset:
        lines.append(f"Limited to {policy.mode} for now")
    if policy.writable:
        lines.append(f"Also writable: {', '.join(policy.writable)}")
    if policy.reveals_secrets:
        lines.append("Secrets in .env files and in variables: not masked")
    if not policy.network:
        lines.append("Network: off")
    for known in permission.rules(folder):
        origin = "" if known.remembered else f" (from {known.origin or 'the config'})"
        lines.append(f"{known.verdict} {known.text}{origin}")
    return "\n".join(lines)
