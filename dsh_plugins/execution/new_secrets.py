"""Keeps a secret file from the jobs and shells that were already running when it was made."""

from dsh_plugins.execution.running_sandbox import RunningSandbox
from dsh_plugins.execution.views import Views


async def hide_new_secrets(sandbox: RunningSandbox, views: Views) -> str | None:
    """Mask the new secret files in a sandbox. If it must be stopped instead, return the reason."""
    if sandbox.policy.reveals_secrets:
        return None
    masks = await views.masks_now(sandbox.view)
    is_online = sandbox.view.network and not sandbox.helper.confinement.is_offline_for_secrets
    for path in sorted(masks.keys() - sandbox.known_secret_files):
        if not await sandbox.helper.cover(masks[path], path):
            if is_online and sandbox.helper.alive:
                return (
                    f"stopped the jobs and shells, since they were online and {path} now holds"
                    " secrets that cannot be masked for them. Start them again. With"
                    " --reveal-secrets, the user can let them have both."
                )
            for process in sandbox.processes:
                process.mask(views.secret_files.values)
        sandbox.known_secret_files.add(path)
    return None
