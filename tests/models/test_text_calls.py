"""Tool calls and reasoning that arrive as text."""

import contextlib
import json
import random

import pytest

from dsh_hookspecs.errors import ModelError
from dsh_hookspecs.messages import Message, TextBlock
from dsh_hookspecs.models import Delta, Header, ModelConfig, Reply, Request, ToolSchema
from dsh_plugins.kit.history import Messages
from dsh_plugins.models.markup import MarkupFilter
from dsh_plugins.models.recovery import NUDGES
from dsh_plugins.testing import call, say
from model_support import echo

SCHEMA = {"properties": {"text": {"type": "string"}, "count": {"type": "integer"}}}
HEADER = Header(ModelConfig("gw", "m"), tools=(ToolSchema("echo", "", json.dumps(SCHEMA)),))
D = "｜DSML｜"


def tags(form, arguments):
    """Write each argument in a form that takes its key, its text and whether it is a string."""
    return "".join(
        form.format(key, value, str(isinstance(value, str)).lower())
        for key, value in arguments.items()
    )


def whole(arguments, key="arguments"):
    return json.dumps({"name": "echo", key: arguments})


FAMILIES = {
    "deepseek": lambda a: (
        f'<{D}tool_calls>\n<{D}invoke name="echo">\n'
        + tags(f'<{D}parameter name="{{0}}" string="{{2}}">{{1}}</{D}parameter>\n', a)
        + f"</{D}invoke>\n</{D}tool_calls>"
    ),
    "deepseek-v3": lambda a: (
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>echo\n"
        f"```json\n{json.dumps(a)}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>"
    ),
    "hermes": lambda a: f"<tool_call>\n{whole(a)}\n</tool_call>",
    "qwen-coder": lambda a: (
        "<tool_call>\n<function=echo>\n"
        + tags("<parameter={0}>\n{1}\n</parameter>\n", a)
        + "</function>\n</tool_call>"
    ),
    "glm": lambda a: (
        "<tool_call>echo\n"
        + tags("<arg_key>{0}</arg_key>\n<arg_value>{1}</arg_value>\n", a)
        + "</tool_call>"
    ),
    "kimi": lambda a: (
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.echo:0"
        f"<|tool_call_argument_begin|>{json.dumps(a)}<|tool_call_end|><|tool_calls_section_end|>"
    ),
    "minimax": lambda a: (
        '<minimax:tool_call>\n<invoke name="echo">\n'
        + tags('<parameter name="{0}">{1}</parameter>\n', a)
        + "</invoke>\n</minimax:tool_call>"
    ),
    "mistral": lambda a: f"[TOOL_CALLS]echo[ARGS]{json.dumps(a)}",
    "mistral-list": lambda a: f"[TOOL_CALLS] [{whole(a)}]",
    "llama": lambda a: f"<|python_tag|>{whole(a, 'parameters')}<|eom_id|>",
    "llama-function": lambda a: f"<function=echo>{json.dumps(a)}</function>",
    "gpt-oss": lambda a: (
        "<|start|>assistant<|channel|>commentary to=functions.echo <|constrain|>json"
        f"<|message|>{json.dumps(a)}<|call|>"
    ),
}
BITS = ["12", "true", " ", "\n", '"', "\\", "<b>", "{", "]", "中", "```\n", "<tool_call>", "a & b"]


def read(text, chance=None, history=()):
    """Stream a text in random pieces. Return the message, and the text that was shown."""
    chance, shown, at = chance or random.Random(0), [], 0
    request = Request(None, HEADER, Messages(history))
    markup = MarkupFilter(request, shown.extend, reads_calls=True)
    while at < len(text):
        markup([Delta("text", text[at : (at := at + chance.randint(1, 12))])])
    message = markup.finish(Reply(Message("assistant", (TextBlock(text),), "gw/m"))).message
    return message, "".join(delta.text for delta in shown if delta.kind == "text")


def arguments(chance):
    return {"text": "".join(chance.choices(BITS, k=chance.randint(0, 6))), "count": 7}


@pytest.mark.parametrize("family", FAMILIES)
def test_any_arguments_survive_the_markup_and_none_of_it_is_shown(family):
    for seed in range(100):
        chance = random.Random(seed)
        given = [arguments(chance) for _ in range(chance.randint(1, 3))]
        thought, words = (
            chance.choice(["", "<think>a<b</think>\n"]),
            chance.choice(["", "I will.\n"]),
        )
        message, shown = read(thought + words + "\n".join(map(FAMILIES[family], given)), chance)
        assert [json.loads(made.arguments) for made in message.calls] == given, seed
        assert message.text == shown.strip() == words.strip(), seed
        assert message.reasoning == ("a<b" if thought else ""), seed


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    "quoting",
    [
        "Like this:\n````xml\n{}\n````",
        "Like this:\n~~~\n{}",
        "{}\n\nThat is how a call looks.",
        "Write `{}`",
        "The format is: {}",
        "To do that, a model would write {}",
        "Never send this:\n- {}",
        "1. It says:\n   > {}",
        lambda markup: "\n".join(f"> {line}" for line in markup.splitlines()),
        lambda markup: "Example:\n\n" + "\n".join(f"    {line}" for line in markup.splitlines()),
    ],
)
def test_quoted_markup_stays_text_and_is_shown_whole(family, quoting):
    markup = FAMILIES[family]({"text": "x"})
    text = quoting(markup) if callable(quoting) else quoting.replace("{}", markup)
    message, shown = read(text)
    assert (message.calls, message.text, shown) == ([], text, text)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("form", "runs_once_asked"),
    [
        ("For example:\n\n{}", False),
        ("You can delete it with this.\n{}", False),
        ("调用格式如下\n{}", False),
        ("To delete it, send:\n{}", True),
        ("Let me look at the example.\n{}", True),
        ("Let me check that with {}", False),
        ("I'll run {} and then fix it.", False),
        ("{}\nThis prints the text.", False),
    ],
)
def test_the_model_is_asked_once_about_what_may_be_an_example(family, form, runs_once_asked):
    text = form.replace("{}", FAMILIES[family]({"text": "x"}))
    with pytest.raises(ModelError, match="only an example"):
        read(text)
    message, _ = read(text, history=[Message.user(NUDGES["UNCLEAR_CALL"], "nudge")])
    assert (bool(message.calls), message.text == text) == (runs_once_asked, not runs_once_asked)


@pytest.mark.parametrize("lead", ["I'll check that:", "Good. Now the tests:"])
def test_an_announced_call_runs_at_once_unless_the_user_asked_about_calls(lead):
    text = f"{lead}\n{FAMILIES['hermes']({'text': 'x'})}"
    assert read(text)[0].calls
    with pytest.raises(ModelError, match="only an example"):
        read(text, history=[Message.user("Show me what a tool call is.")])


def test_a_lead_in_an_unknown_language_costs_one_question_in_a_session():
    text = f"Das geht so.\n{FAMILIES['hermes']({'text': 'x'})}"
    with pytest.raises(ModelError, match="only an example"):
        read(text)
    history = [Message.user(NUDGES["UNCLEAR_CALL"], "nudge"), Message.user("Weiter.")]
    assert read(text, history=history)[0].calls


def test_a_call_in_mid_sentence_is_made_again_and_an_example_never_runs(dsh):
    markup = FAMILIES["hermes"]({"text": "ran"})
    steps = f"I'll use {markup} for it.", markup, f"For example:\n{markup}", f"```\n{markup}\n```"
    turn = dsh.turn(*map(say, steps), plugins=[echo])
    assert (turn.results, turn.answer) == (["ran"], steps[-1])


@pytest.mark.parametrize("family", FAMILIES)
def test_markup_that_repeats_a_file_is_no_call(family):
    markup = FAMILIES[family]({"text": "x"})
    numbered = "\n".join(f"{n}\t{line}" for n, line in enumerate(markup.splitlines()))
    history = [Message.user(numbered, "read"), *(Message.user("More.") for _ in range(40))]
    assert read(markup, history=history)[0].text == markup


@pytest.mark.parametrize("family", FAMILIES)
def test_a_call_that_breaks_off_is_no_answer(family):
    with pytest.raises(ModelError, match="cannot be read"):
        read("I will.\n" + FAMILIES[family]({"text": "MIDDLE"}).partition("MIDDLE")[0])


def test_damaged_markup_gives_calls_or_the_same_text_or_a_nudge():
    for seed in range(3000):
        chance = random.Random(seed)
        text = chance.choice(list(FAMILIES.values()))(arguments(chance))
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(text) + 1)
            text = text[:at] + chance.choice(["", *BITS]) + text[at + chance.randint(0, 20) :]
        with contextlib.suppress(ModelError):
            message, shown = read(text, chance)
            assert shown.strip() == message.text.strip(), seed
            assert message.calls or message.text == text, seed


@pytest.mark.parametrize(
    ("text", "is_call"),
    [
        (whole({"text": "x"}), True),
        (whole({}).replace("echo", "Ada"), False),
        ('{"name": "echo", "description": "Repeats.", "parameters": {}}', False),
        (f"<tool_call>{whole({}).replace('echo', 'get_weather')}</tool_call>", False),
    ],
)
def test_plain_json_and_tags_must_name_an_offered_tool(text, is_call):
    assert bool(read(text)[0].calls) == is_call


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("Hm.\n</think>\n\nYes.", "Yes."),
        ("Use <think> and\n</think>\naround it.", None),
        ("<think> is a tag.", None),
        ("a < b and c[0] <", None),
    ],
)
def test_only_leading_reasoning_is_taken_out(text, answer):
    assert read(text)[0].text == (answer or text)


def test_a_call_in_text_runs_and_a_broken_one_is_asked_for_again(dsh, api):
    good = FAMILIES["hermes"]({"text": "ran"})
    steps = say(good.replace("}}", "}")), say(good, pieces=9), call("echo", text="too"), say("ok")
    turn = dsh.turn(*steps, plugins=[echo])
    assert (turn.results, turn.answer) == (["ran", "too"], "ok")
    assert b"could not be read" in dsh.requests[1].body
    assert b"<tool_call>" not in dsh.requests[-1].body


def test_plain_json_is_the_answer_of_a_family_that_never_calls_that_way(dsh):
    turn = dsh.turn(say(whole({"text": "x"})), plugins=[echo])
    assert (turn.results, turn.answer) == ([], whole({"text": "x"}))
