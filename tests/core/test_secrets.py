import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from dsh_core.secrets import MASK, masked_file, masked_text, with_secrets_restored

FILE = "# shop\r\nPORT=3000\r\nexport PAY_SECRET='made up' # live\r\nDB=pg://app:made-up@db/x\r\n"


@pytest.mark.parametrize(
    "line",
    [
        "API_KEY=§",
        "\ufeffdb_password = § # note",
        'export SMTP_PWD="§"',
        "# OLD_TOKEN=§",
        "TOKEN: §",
        "DATABASE_URL=postgres://app:§@db:5432/shop",
        "AUTH_URL=https://id.example/in?user=a&token=§&b=1",
        "DSN='Server=db;Password=§;Pooling=true'",
        "//registry.example/:_authToken=§",
        "https://me:§@git.example",
    ],
)
def test_only_the_secret_is_masked(line):
    text = f"{line}\r\nPORT=3000\n"
    assert masked_file(text.replace("§", "made/up-1")) == text.replace("§", MASK)


def test_a_value_of_several_lines_is_masked_whole():
    assert masked_file('SIGNING_KEY="one\ntw\\"o=\nthree"\nA=1') == f'SIGNING_KEY="{MASK}"\nA=1'


@pytest.mark.parametrize(
    "line",
    ["AUTH_ENABLED=true", "TOKEN_TTL=86400", "API_KEY=", "KEY=${OTHER}", "A=ssh://git@host/a"],
)
def test_other_values_stay(line):
    assert masked_file(line) == line


@pytest.mark.parametrize("option", ["-H X-Api-Key:{}", "-u me:{}", "-u 'me:{}'", "-ume:{}"])
def test_the_login_of_a_curl_command_is_masked(option):
    line = f"curl {option} localhost:80"
    assert masked_text(line.format("made-up")) == line.format(MASK)


def test_a_variable_keeps_all_but_its_password():
    assert masked_text("redis://:p@ss@cache:6379/0") == f"redis://:{MASK}@cache:6379/0"
    assert masked_text("/usr/bin:/opt/key:/bin") == "/usr/bin:/opt/key:/bin"


def test_an_edit_keeps_the_secrets():
    def edit(text):
        return "NEW=1\r\n" + text.replace("3000", "80").replace("@db", "@other")

    assert with_secrets_restored(edit(masked_file(FILE)), FILE) == edit(FILE)


@pytest.mark.parametrize(
    ("old", "new"),
    [("PAY_SECRET", "SHOWN"), ("pg://app:", ""), (f"'{MASK}'", "mine"), ("3000", MASK)],
)
def test_an_edit_can_neither_lose_nor_uncover_a_secret(old, new):
    with pytest.raises(ValueError, match="would"):
        with_secrets_restored(masked_file(FILE).replace(old, new), FILE)


@given(st.lists(st.sampled_from([*"\n\n \"'#=\\a", "\r\n", "\nKEY=", "\nB=", "x://u:pq@h"])))
@example(["x://u:pq@h", "=", "x://u:pq@h"])
def test_masking_can_be_undone(pieces):
    text = "".join(pieces)
    try:
        assert with_secrets_restored(masked_file(text), text) == text
    except ValueError:  # unbalanced quotes: a refusal damages nothing
        assert set(text) & set("\"'")
