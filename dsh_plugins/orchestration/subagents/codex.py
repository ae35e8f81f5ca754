"""The provider `codex`: OpenAI's Codex, through `codex exec --json`."""

from collections.abc import Sequence

from dsh_hookspecs import Json
from dsh_hookspecs.models import Usage
from dsh_hookspecs.subagents import Subagent
from dsh_plugins.kit import json, plugin
from dsh_plugins.orchestration.subagents.key_relay import Endpoint
from dsh_plugins.orchestration.subagents.programs import Program, RunReport


@plugin
class Codex(Program):
    name = "codex"
    home_variable = "CODEX_HOME"
    vendor_url = "https://api.openai.com/v1"
    model_paths = ("/responses", "/responses/compact")
    command: Sequence[str] = ("codex",)
    api_key_env: str = "OPENAI_API_KEY"
    description: str = "OpenAI's Codex, with tools of its own. Use it if the user asks for it."

    def arguments(self, child: Subagent, url: str) -> list[str]:
        settings = {
            "shell_environment_policy.exclude": ["CODEX_API_KEY"],
            "model_provider": "dsh",
            "model_providers.dsh.name": "dsh",
            "model_providers.dsh.base_url": url,
            "model_providers.dsh.env_key": "CODEX_API_KEY",
        }
        model = child.role.model or self.model
        return [
            *("exec", "--json", "--skip-git-repo-check"),
            "--dangerously-bypass-approvals-and-sandbox",
            *(f"--config={key}={json.dumps(value).decode()}" for key, value in settings.items()),
            *([f"--model={model}"] if model else []),
            *self.args,
            *(["resume", child.session_id] if child.session_id else []),
            "-",
        ]

    def variables(self, endpoint: Endpoint) -> dict[str, str]:
        return {"CODEX_API_KEY": endpoint.key}

    def read(self, line: Json, report: RunReport) -> None:
        match line:
            case {"type": "thread.started", "thread_id": str(id)}:
                self.began(report.child, id)
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                report.text = text
            case {"type": "turn.completed", "usage": dict(usage)}:
                keys = ("input_tokens", "output_tokens", "cached_input_tokens")
                total = Usage(*(int(usage.get(key, 0)) for key in keys))
                before, _ = self.totals[report.child]
                self.totals[report.child] = total, 0
                report.usage = Usage(*(a - b for a, b in zip(total, before, strict=True)))
                report.finished = True
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                report.error = message
