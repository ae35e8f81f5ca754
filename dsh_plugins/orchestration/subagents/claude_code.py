"""The provider `claude-code`: Anthropic's Claude Code, through `claude --print`."""

from collections.abc import Sequence

from dsh_hookspecs import Json
from dsh_hookspecs.models import Usage
from dsh_hookspecs.subagents import Subagent
from dsh_plugins.kit import plugin
from dsh_plugins.orchestration.subagents.key_relay import Endpoint
from dsh_plugins.orchestration.subagents.programs import Program, RunReport


@plugin
class ClaudeCode(Program):
    name = "claude-code"
    home_variable = "CLAUDE_CONFIG_DIR"
    vendor_url = "https://api.anthropic.com"
    model_paths = ("/v1/messages", "/v1/messages/count_tokens")
    # It runs that file before each command, which would otherwise inherit the key.
    set_up = """
        export CLAUDE_ENV_FILE="$CLAUDE_CONFIG_DIR/env-$$.sh"
        echo 'unset ANTHROPIC_API_KEY' > "$CLAUDE_ENV_FILE"
    """
    command: Sequence[str] = ("claude",)
    api_key_env: str = "ANTHROPIC_API_KEY"
    description: str = "Claude Code, with tools of its own. Use it if the user asks for it."

    def arguments(self, child: Subagent, url: str) -> list[str]:
        model = child.role.model or self.model
        return [
            *("--print", "--verbose", "--output-format=stream-json"),
            "--allowedTools=Bash,Read,Edit,Write,Glob,Grep,NotebookEdit",
            "--permission-mode=dontAsk",
            # A repository's settings could run hooks, or send the key elsewhere, untrusted.
            *("--setting-sources=user", "--strict-mcp-config"),
            *([f"--model={model}"] if model else []),
            *([f"--resume={child.session_id}"] if child.session_id else []),
            *self.args,
        ]

    def variables(self, endpoint: Endpoint) -> dict[str, str]:
        return {
            "ANTHROPIC_BASE_URL": endpoint.url,
            "ANTHROPIC_API_KEY": endpoint.key,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }

    def read(self, line: Json, report: RunReport) -> None:
        match line:
            case {"type": "system", "subtype": "init", "session_id": str(id)}:
                self.began(report.child, id)
            case {"type": "result", "is_error": bool(failed), "usage": dict(usage)}:
                cached = usage.get("cache_read_input_tokens", 0)
                written = usage.get("cache_creation_input_tokens", 0)
                prompt = usage["input_tokens"] + cached + written
                report.usage = Usage(prompt, usage["output_tokens"], cached, written)
                _, before = self.totals[report.child]
                total = line["total_cost_usd"]
                self.totals[report.child] = Usage(), total
                report.cost, report.finished = max(0, total - before), not failed
                if failed:
                    report.error = line.get("result") or "; ".join(line.get("errors", ()))
                else:
                    report.text = line["result"]
