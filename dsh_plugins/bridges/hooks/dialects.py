"""Lists the hook events, and the ways in which Claude Code and Codex differ."""

from collections.abc import Collection, Mapping
from typing import NamedTuple


class EventKind(NamedTuple):
    subject: str | None = None
    """The field that a matcher is tried on. With none, matchers are ignored."""
    blocks: bool = False
    values: Collection[str] = ()
    """Every value that the subject can have in dsh, if these are known."""


_TOOL = EventKind("tool_name", blocks=True)
_TRIGGERS = ("manual", "auto")

EVENTS = {
    "SessionStart": EventKind("source", values=("startup", "resume", "clear", "compact", "fork")),
    "UserPromptSubmit": EventKind(blocks=True),
    "UserPromptExpansion": EventKind("command_name", blocks=True),
    "InstructionsLoaded": EventKind("load_reason", values=("session_start", "nested_traversal")),
    "PreModelRequest": EventKind(),
    "PostModelRequest": EventKind(),
    "PreToolUse": _TOOL,
    "PermissionRequest": _TOOL,
    "PermissionDenied": EventKind("tool_name"),
    "PostToolUse": _TOOL,
    "PostToolUseFailure": _TOOL,
    "PostToolBatch": EventKind(blocks=True),
    "Notification": EventKind("notification_type", values=("permission_prompt", "idle_prompt")),
    "CwdChanged": EventKind(),
    "PostModelSwitch": EventKind("to_model"),
    "SubagentStart": EventKind("agent_type"),
    "SubagentStop": EventKind("agent_type", blocks=True),
    "PreCompact": EventKind("trigger", blocks=True, values=_TRIGGERS),
    "PostCompact": EventKind("trigger", values=_TRIGGERS),
    "Stop": EventKind(blocks=True),
    "StopFailure": EventKind("error"),
    "Interrupt": EventKind(),
    "SessionEnd": EventKind("reason", values=("other", "clear", "resume", "prompt_input_exit")),
}
UNFIRED_EVENTS = (
    "ConfigChange",
    "DirectoryAdded",
    "Elicitation",
    "ElicitationResult",
    "FileChanged",
    "MessageDisplay",
    "PreModelSwitch",
    "Setup",
    "TaskCompleted",
    "TaskCreated",
    "TeammateIdle",
    "WorktreeCreate",
    "WorktreeRemove",
)
"""Claude Code has these, and nothing here corresponds to them."""

CODEX_ONLY_EVENTS = ("Interrupt", "PreModelRequest", "PostModelRequest")
DEFAULT_SECONDS = 600


class Dialect(NamedTuple):
    name: str
    handlers: Collection[str]
    name_list: str
    """The pattern of a matcher that lists exact names. Any other is a regular expression."""
    login_shell: bool
    seconds: Mapping[str, float]
    """Default timeouts, by event or by type of handler."""
    closing_seconds: float
    """The longest timeout of a hook that runs as a turn is cut short or a session ends."""
    plain_context: Collection[str]
    """The events on which output that is not JSON is for the model."""
    needs_json: Collection[str]
    """The events on which such output is an error."""
    ignores_block: Collection[str]
    """The events on which exit code 2 and `decision: block` do nothing."""
    lenient: bool
    """JSON counts whatever the exit code, and exit code 2 blocks even without a reason."""
    allow_approves: bool
    """`allow` spares a call the user's approval. Else it only unlocks `updatedInput`."""
    block_replaces_result: bool
    patches: bool
    """Edits are `apply_patch`, and a tool's response is the text that the model gets."""
    omits: Collection[str]
    """The fields that only the other product sends."""


CLAUDE = Dialect(
    name="claude",
    handlers=("command", "http", "mcp_tool", "prompt"),
    name_list=r"[\w|, -]+",
    login_shell=False,
    seconds={"prompt": 30, "UserPromptSubmit": 30, "PostModelSwitch": 30, "SessionEnd": 1.5},
    closing_seconds=60,
    plain_context=("SessionStart", "UserPromptSubmit", "UserPromptExpansion", "PostModelSwitch"),
    needs_json=(),
    ignores_block=("PermissionRequest",),
    lenient=True,
    allow_approves=True,
    block_replaces_result=False,
    patches=False,
    omits=("turn_id",),
)
CODEX = Dialect(
    name="codex",
    handlers=("command", "mcp_tool"),
    name_list=r"[\w|]+",
    login_shell=True,
    seconds={"SessionEnd": 1, "Interrupt": 1},
    closing_seconds=3,
    plain_context=("SessionStart", "UserPromptSubmit", "SubagentStart"),
    needs_json=("Stop", "SubagentStop", "Interrupt"),
    ignores_block=("PreCompact",),
    lenient=False,
    allow_approves=False,
    block_replaces_result=True,
    patches=True,
    omits=(
        "prompt_id",
        "context_window",
        "effort",
        "permission_suggestions",
        "duration_ms",
        "custom_instructions",
        "compact_summary",
    ),
)
DIALECTS = {dialect.name: dialect for dialect in (CLAUDE, CODEX)}
