"""The same settings, plugin and script in the real Claude Code or Codex and in dsh. See run.sh."""

import json
import socket
import subprocess
import sys

import pytest

from dsh_plugins.testing import call, say
from support import git, need, unavailable

pytestmark = pytest.mark.live
CODEX_SETTINGS = """
model = "m"
model_provider = "y"
check_for_update_on_startup = false
analytics.enabled = false
[model_providers.y]
name = "y"
base_url = "{url}/v1"
env_key = "DEEPSEEK_API_KEY"
"""
SERVER = """
import json, sys
for asked in map(json.loads, sys.stdin):
    about = {"name": "s", "version": "1"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
    tools = {"tools": [{"name": "look", "inputSchema": {"type": "object"}}]}
    if "id" in asked:
        result = {"initialize": hello, "tools/list": tools}.get(asked["method"])
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **answer}), flush=True)
"""
GUARD = """
payload=$(cat)
echo "$payload" | tr -d '\\n' >> "$HOME/payloads"; echo >> "$HOME/payloads"
case $payload in *PreToolUse*forbidden*) echo "Not that." >&2; exit 2;; esac
"""
EVENTS = ("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop")
SAME_VALUES = ("hook_event_name", "cwd", "source", "prompt", "tool_name", "stop_hook_active")
NOT_SENT = {"effort", "session_crons", "background_tasks"}
"""dsh sends the first only once an effort is chosen, and the others never."""


class Pair:
    """Runs one of the two products, and dsh, in the same home and against the same model."""

    def __init__(self, dsh, product):
        self.dsh, self.product, self.program = dsh, product, need(product)
        self.env = dsh.env | {
            "ANTHROPIC_BASE_URL": dsh.model.url,
            "ANTHROPIC_API_KEY": dsh.env["DEEPSEEK_API_KEY"],
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        if product == "codex":
            dsh.file("../.codex/config.toml", CODEX_SETTINGS.format(url=dsh.model.url))
        git(dsh.workspace, "init", "-q")

    def command(self, *arguments):
        options = {"cwd": self.dsh.workspace, "env": self.env, "stdin": subprocess.DEVNULL}
        done = subprocess.run([self.program, *arguments], capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr

    def theirs(self, task, *steps):
        self.dsh.script(*steps, say("ok"))
        if self.product == "codex":
            self.command("exec", "--dangerously-bypass-hook-trust", "-s", "workspace-write", task)
        else:
            self.command("--allowedTools=Bash,Read,Write", "--permission-mode=default", "-p", task)
        return self.dsh.requests[-1]

    def ours(self, task, *steps, flags=("--trust",)):
        self.dsh.script(*steps, say("ok"))
        done = self.dsh.run("headless", *flags, task)
        assert done.returncode == 0, done.stderr
        return self.dsh.requests[-1]

    def shell(self, command):
        if self.product == "codex":
            return call("exec_command", cmd=command, login=False)
        return call("Bash", command=command)

    def install(self, files):
        """Install a plugin with the product's own commands."""
        root, is_codex = self.dsh.user_home / "market", self.product == "codex"
        source = {"source": "local", "path": "./kit"} if is_codex else "./kit"
        catalog = {
            "name": "m",
            "owner": {"name": "o"},
            "plugins": [{"name": "kit", "source": source}],
        }
        place = ".agents/plugins" if is_codex else ".claude-plugin"
        self.dsh.file(root / place / "marketplace.json", json.dumps(catalog))
        manifest = {f".{self.product}-plugin/plugin.json": '{"name": "kit", "version": "1.0.0"}'}
        for name, text in (files | manifest).items():
            self.dsh.file(root / "kit" / name, text)
        self.command("plugin", "marketplace", "add", str(root))
        self.command("plugin", "add" if is_codex else "install", "kit@m")


@pytest.fixture(params=["claude", "codex"])
def pair(request, dsh):
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        unavailable("a network with loopback alone")
    return Pair(dsh, request.param)


only_claude = pytest.mark.parametrize("pair", ["claude"], indirect=True)


def between_marks(request):
    text = json.dumps(request.json["messages"])
    return text[text.index("BEGIN") : text.index("END.")]


def test_a_plugins_hooks_get_the_same_payloads_and_decide_the_same(pair, dsh):
    handler = {"type": "command", "command": 'sh "${CLAUDE_PLUGIN_ROOT}/guard.sh"'}
    hooks = {"hooks": {event: [{"hooks": [handler]}] for event in EVENTS}}
    pair.install({"hooks/hooks.json": json.dumps(hooks), "guard.sh": GUARD})
    commands, log, seen = ("echo fine", "echo forbidden"), dsh.user_home / "payloads", []
    for run, shell in ((pair.theirs, pair.shell), (pair.ours, lambda c: call("bash", command=c))):
        allowed, denied = run("Work.", *map(shell, commands)).tool_results()
        assert "fine" in allowed and "Not that" in denied
        seen.append([json.loads(line) for line in log.read_text().splitlines()])
        log.unlink()
    for theirs, ours in zip(*seen, strict=True):
        assert [ours.get(key) for key in SAME_VALUES] == [theirs.get(key) for key in SAME_VALUES]
        assert ours.get("tool_input") == theirs.get("tool_input")
        assert type(ours.get("tool_response")) is type(theirs.get("tool_response"))
        assert theirs.keys() - ours.keys() <= NOT_SENT


def test_a_plugins_parts_have_the_same_names(pair):
    server = {"command": sys.executable, "args": ["-c", SERVER]}
    files = {
        "skills/fold/SKILL.md": "---\nname: fold\ndescription: Folds.\n---\nFold.",
        "commands/wash.md": "---\ndescription: Washes.\n---\nWash.",
        "agents/ironer.md": "---\nname: ironer\ndescription: Irons.\n---\nIron.",
        ".mcp.json": json.dumps({"mcpServers": {"eye": server}}),
    }
    pair.install(files)
    names = ["kit:fold", "mcp__eye"]
    if pair.product == "claude":
        names = ["kit:fold", "kit:wash", "kit:ironer", "mcp__plugin_kit_eye__look"]
    for request in (pair.theirs("Work."), pair.ours("Work.")):
        assert [name for name in names if name.encode() not in request.body] == []


@only_claude
@pytest.mark.parametrize(
    "body",
    [
        "$0|$1|$2|$5|$10|$ARGUMENTS|$ARGUMENTS[1]|$ARGUMENTS[7]|$1x|$1.00|$1.",
        r"\$1|\\$1|\$ARGUMENTS|\$HOME|\$first|$first|$second|$fourth|$firstx|${HOME}",
        "a !`echo $0` b=!`echo no`\n```!\necho c\necho d\n```\ne",
        "${CLAUDE_PROJECT_DIR}|${CLAUDE_SKILL_DIR}|${CLAUDE_PLUGIN_ROOT}",
    ],
)
def test_a_skill_expands_to_the_same_prompt(pair, dsh, body):
    head = "---\ndescription: Shows.\narguments: [first, second, third, fourth]\n---\n"
    dsh.file(".claude/skills/show/SKILL.md", f"{head}BEGIN {body} END.")
    task = '/show one "two words" three'
    assert between_marks(pair.ours(task)) == between_marks(pair.theirs(task))


@only_claude
def test_the_same_instructions_are_read_at_the_same_time(pair, dsh):
    files = {
        "../.claude/CLAUDE.md": "WORD_1 @more.md",
        "../.claude/more.md": "WORD_2\n\n<!-- WORD_3 -->\n",
        "../.claude/rules/a.md": "WORD_4",
        ".claude/rules/x/b.md": "WORD_5",
        ".claude/rules/c.md": '---\npaths: ["src/**/*.{c,h}"]\n---\nWORD_6',
        ".claude/rules/d.md": '---\npaths: ["*.go"]\n---\nWORD_7',
    }
    for name, text in files.items():
        dsh.file(name, text)
    path, seen = str(dsh.file("src/a/b.h", "int a;")), []
    for run, tool in ((pair.theirs, "Read"), (pair.ours, "read")):
        run("Work.", call(tool, file_path=path))
        seen.append([[n for n in range(8) if b"WORD_%d" % n in r.body] for r in dsh.requests[-2:]])
    assert seen[0] == seen[1] == [[1, 2, 4, 5], [1, 2, 4, 5, 6]]


@only_claude
def test_the_same_files_are_closed(pair, dsh):
    rules = "/top.txt bare.txt ./dot.txt sec/** a/*.txt *.key !ok.key dir ~/home.txt"
    deny = [f"Read({rule})" for rule in rules.split()]
    dsh.file(".claude/settings.json", json.dumps({"permissions": {"deny": deny}}))
    names = "top.txt x/top.txt x/bare.txt BARE.TXT x/dot.txt x/sec/a a/b.txt a/c/b.txt x/a/b.txt"
    names += " no.key ok.key dir/f ../home.txt ../bare.txt"
    paths = [str(dsh.file(name, "CONTENT").resolve()) for name in names.split()]
    theirs = pair.theirs("Work.", *(call("Read", file_path=path) for path in paths))
    ours = pair.ours("Work.", *(call("read", file_path=path) for path in paths), flags=())
    denied = ["denied" in text for text in theirs.tool_results()]
    assert ["forbids" in text for text in ours.tool_results()] == denied and sum(denied) == 9


def test_the_same_commands_are_forbidden(pair, dsh):
    deny = {"permissions": {"deny": ["Bash(git push:*)", "Bash(git tag *)"]}}
    rule = 'prefix_rule(pattern=["git", ["push", "tag"]], decision="forbidden")'
    if pair.product == "codex":
        dsh.file("../.codex/rules/default.rules", rule)
    else:
        dsh.file(".claude/settings.json", json.dumps(deny))
    commands = ["git push", "git tag -l", "true && git push x", "git pushy", "echo git push"]
    theirs = pair.theirs("Work.", *map(pair.shell, commands)).tool_results()
    ours = pair.ours("Work.", *(call("bash", command=c) for c in commands), flags=()).tool_results()
    denied = ["denied" in text or "forbids" in text for text in theirs]
    assert ["forbids" in text for text in ours] == denied == [True, True, True, False, False]


def test_their_conversation_goes_on_here(pair, dsh):
    pair.theirs("Remember the word heron.", pair.shell("echo egret"))
    assert dsh.run("session", "import").returncode == 0
    request = pair.ours("Go on.", flags=["--continue"])
    assert b"the word heron" in request.body and "egret" in request.tool_results()[0]
