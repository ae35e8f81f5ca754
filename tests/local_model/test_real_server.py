import pytest

from dsh_hookspecs.messages import CallBlock, Message, ResultBlock
from dsh_hookspecs.models import Header, Request
from dsh_plugins.kit.history import Messages
from model_support import APIS, gateway

pytestmark = [pytest.mark.live, pytest.mark.timeout(900)]

# The small model reads slowly and knows one tool, so it is offered no other. Any other text
# distracts it, so it gets neither the system prompt nor the facts about its workspace.
ONLY_WRITE = """
from dsh_plugins.kit import Message


def without_facts(agent):
    for old in agent.session.history:
        if old.source.startswith("fact:"):
            agent.session.append_message(Message.user("", "test"), replaces=[old.id] * 2)


def apply(ctx):
    ctx.on("tools/offer", lambda schemas: [tool for tool in schemas if tool.name == "write"])
    ctx.on("system-prompt/assemble", lambda: [])
    ctx.on("agent/request", without_facts)
"""


@pytest.mark.parametrize("api", APIS)
def test_a_real_model_makes_a_tool_call(dsh, local_model, api):
    model = {"id": "smollm2", "contextWindow": 8192, "maxTokens": 80}
    gateway(dsh, api, model=model, baseURL=f"{local_model}/v1")
    assert_writes_a_file(dsh)


def assert_writes_a_file(dsh, *flags):
    dsh.file(dsh.user_home / "only_write.py", ONLY_WRITE)
    dsh.patch("- insert: [{id: only-write, name: ./only_write.py}]")
    done = dsh.run("headless", *flags, "--max-steps", "3", 'Write "hello" to the file hello.txt.')
    assert (done.returncode, done.stderr) == (0, "")
    (written,) = (path for path in dsh.workspace.rglob("*") if path.is_file())
    assert "hello" in written.read_text().lower()
    assert all(reply.data["usage"]["inputTokens"] for reply in dsh.events("assistant/message"))


def test_its_preset_lists_its_model(dsh, local_model):
    dsh.env["LLAMACPP_BASE_URL"] = f"{local_model}/v1"
    assert dsh.run("models", "llamacpp").stdout == "llamacpp/smollm2\n"


@pytest.mark.parametrize("api", APIS)
def test_its_overflow_is_recognised(dsh, local_model, api):
    gateway(dsh, api, model={"id": "smollm2"}, baseURL=f"{local_model}/v1")
    assert dsh.turn(task="one two " * 6000).end.code == "CONTEXT_WINDOW_EXCEEDED"


@pytest.fixture(params=["llamacpp", "ollama", "litellm"])
def preset(request, dsh):
    """A model of each server, set up with variables alone, and the window that it reports."""
    url = request.getfixturevalue("local_model" if request.param == "llamacpp" else request.param)
    dsh.env[f"{request.param.upper()}_BASE_URL"] = f"{url}/v1"
    dsh.env["LITELLM_API_KEY"] = "sk-proxy-0123"
    is_proxy = request.param == "litellm"
    return ("litellm/small", 3000) if is_proxy else (f"{request.param}/smollm2", 8192)


def test_each_server_passes_the_doctors_test(dsh, preset):
    done = dsh.run("doctor", "--model", preset[0])
    passed = {line.split()[1] for line in done.stdout.splitlines() if line.startswith("ok ")}
    assert done.returncode == 0 and {"stream", "tools"} <= passed, done.stdout
    assert f"{preset[1]:,} tokens of context" in done.stdout
    assert "unknown price" not in done.stdout


def test_each_server_does_a_task_with_no_settings(dsh, preset):
    assert_writes_a_file(dsh, "--model", preset[0], "--max-cost", "1")


def test_no_server_cuts_a_long_prompt_silently(dsh, preset):
    turn = dsh.turn(task="one two " * 6000, model=preset[0])
    assert turn.end.code == "CONTEXT_WINDOW_EXCEEDED", turn.end


@pytest.mark.parametrize("api", APIS)
async def test_input_that_follows_a_result_suits_the_template(dsh, local_model, api):
    gateway(dsh, api, model={"id": "smollm2", "maxTokens": 4}, baseURL=f"{local_model}/v1")
    history = [
        Message.user("Hello."),
        Message("assistant", (CallBlock("c", "write", "{}"),), "gw/m"),
        Message("tool", (ResultBlock("c", "ok"),), "write"),
        Message.user("Say hello."),
    ]
    async with dsh.agent() as agent:
        request = Request(
            agent.session, Header(agent.ctx.get("models").default), Messages(history), "test"
        )
        assert (await agent.ctx.get("llm").stream(request)).message.text


def test_a_model_that_ollama_lacks_is_named(dsh, ollama):
    dsh.env["OLLAMA_HOST"] = ollama.removeprefix("http://")
    assert "`ollama pull`" in dsh.turn(model="ollama/absent").end.message
