import pytest

from dsh_core.hiding import without_secrets


@pytest.mark.parametrize(
    "value",
    [
        ["--header", "Authorization: Bearer hunter2"],
        ["-H", "X-Api-Key:hunter2"],
        ["-token", "hunter2"],
        ["--token=a", "--key=hunter2"],
        "serve --api-key hunter2 --port 1",
        "curl --user me:hunter2 example.org",
        "serve --password 'a hunter2'",
        'TOKEN="a hunter2" serve',
        '{"user": "me", "password": "a, hunter2"}',
        "Server=db;Pwd=hunter2;",
        "--env=API_KEY=hunter2",
        "postgres://me:a/b@hunter2@db/x",
        "https://hunter2@example.org/a.git",
        "https://example.org/file?sv=1&sig=hunter2",
        "https://example.org/mcp/hunter2a9f3c7e1b5d08246/sse",
        "https://hooks.zapier.com/hooks/catch/1/hunter2/",
        [{"name": "API_KEY", "value": "hunter2"}],
        {"openai": "sk-hunter2-abcdefgh"},
        {"team": "Bearer hunter2"},
        {"env": {"DB": "hunter2"}},
        {"headers": {"X-Team": "hunter2"}},
        {"pem": "-----BEGIN RSA PRIVATE KEY-----\nhunter2\n-----END RSA PRIVATE KEY-----"},
    ],
)
def test_a_secret_is_hidden_wherever_it_stands(value):
    assert "hunter2" not in str(without_secrets(value))


@pytest.mark.parametrize(
    "value",
    [
        ["--header", "Authorization: Bearer ${env.TOKEN}", "--token=${env.TOKEN}", "serve"],
        "https://${env.USER}:${env.PASSWORD}@example.org/?key=${env.KEY}&page=2",
        "http://localhost:8080/v1",
        "npx -y @modelcontextprotocol/server-filesystem@2025.1.14 --max-tokens 5",
        "openrouter/meta-llama/Llama-3.1-405B-Instruct-FP8",
        "/nix/store/a9f3c7e1b5d08246a9f3c7e1b5d08246-git/bin/git",
        "You review code. Name the file and line: be exact about createElementFromTemplate.",
        {"apiKeyEnv": "MY_KEY", "secrets": ["~/.ssh"], "maxTokens": 5},
    ],
)
def test_what_is_no_secret_stays(value):
    assert without_secrets(value) == value


@pytest.mark.parametrize("piece", ["a", "-a", "a=", "://a:", "key=' ", "--key ", " ", "sk-"])
def test_long_text_is_no_burden(piece):
    assert without_secrets(piece * 20_000 + " end").endswith(("end", "DUMP}"))
