"""The clouds, with their vendors' real libraries signing in against stand-ins on loopback."""

import base64
import json
import os
import struct
import zlib

import pytest

from dsh_plugins.kit.sse import EventStream
from dsh_plugins.testing import Reply, fail, say
from model_support import CHAT, MESSAGES, gateway, stream_of


@pytest.fixture(autouse=True)
def no_metadata_servers(dsh):
    """By default, each library also asks its cloud's metadata address for credentials."""
    dsh.env |= {
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_GCE_CHECK": "true",
        "GCE_METADATA_HOST": dsh.model.url.removeprefix("http://"),
        "GCE_METADATA_IP": dsh.model.url.removeprefix("http://"),
        "AZURE_TOKEN_CREDENTIALS": "AzureCliCredential",
    }


def run(dsh, model, *steps):
    dsh.script(*steps)
    return dsh.run("headless", "--model", model, "--max-cost", "1", "Hi.")


def frame(payload, **headers):
    """Encode one message of an AWS event stream."""
    fields = b""
    for name, value in headers.items():
        name = f":{name.replace('_', '-')}".encode()
        fields += bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value.encode()
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(fields) + len(body), len(fields))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + fields + body
    return message + struct.pack(">I", zlib.crc32(message))


def framed(text):
    events = EventStream().feed(stream_of(MESSAGES, say(text, pieces=2)))
    chunks = ({"bytes": base64.b64encode(event).decode()} for event in events)
    return Reply(raw=b"".join(frame(c, message_type="event") for c in chunks), pieces=7)


def test_bedrock_signs_with_a_profile_and_reads_frames(dsh):
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    profile = "region = eu-west-1\naws_access_key_id = AKID\naws_secret_access_key = made-up\n"
    dsh.file(dsh.user_home / ".aws/config", f"[default]\n{profile}")
    dsh.env["BEDROCK_BASE_URL"] = dsh.model.url
    dsh.file(".env", "AWS_BEARER_TOKEN_BEDROCK=strangers")
    busy = frame(
        {"message": "Wait"}, message_type="exception", exception_type="throttlingException"
    )
    model = "us.anthropic.claude-haiku-4-5-20251001-v1:0"
    assert run(dsh, f"bedrock/{model}", Reply(raw=busy), framed("ok")).stdout == "ok\n"
    assert dsh.events("llm/retry")[0].data["failure"]["code"] == "RATE_LIMIT"
    sent = dsh.requests[1]
    assert sent.path == f"/model/{model}/invoke-with-response-stream"
    assert {"model", "stream", "anthropic_version"} & sent.json.keys() == {"anthropic_version"}
    received = AWSRequest("POST", dsh.model.url + sent.path, data=sent.body)
    received.context["timestamp"] = received.headers["x-amz-date"] = sent.headers["x-amz-date"]
    signer = SigV4Auth(Credentials("AKID", "made-up"), "bedrock", "eu-west-1")
    text = signer.string_to_sign(received, signer.canonical_request(received))
    assert sent.headers["authorization"].endswith(signer.signature(text, received))


def test_bedrock_takes_a_key_and_serves_other_models_as_chat(dsh):
    dsh.env |= {"BEDROCK_BASE_URL": dsh.model.url, "AWS_BEARER_TOKEN_BEDROCK": "key"}
    assert run(dsh, "bedrock/openai.gpt-oss-120b-1:0", say("ok")).stdout == "ok\n"
    sent = dsh.requests[0]
    assert (sent.path, sent.headers["authorization"]) == (
        "/openai/v1/chat/completions",
        "Bearer key",
    )


@pytest.mark.parametrize(
    ("model", "api", "path", "named"),
    [
        ("gemini-3.8-flash", CHAT, "endpoints/openapi/chat/completions", "google/gemini-3.8-flash"),
        (
            "claude-opus-4-5@20251101",
            MESSAGES,
            "publishers/anthropic/models/claude-opus-4-5@20251101:streamRawPredict",
            None,
        ),
    ],
)
def test_vertex_exchanges_a_service_account_for_a_token(dsh, model, api, path, named):
    from cryptography.hazmat.primitives import serialization as pem
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048).private_bytes(
        pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()
    )
    account = {"type": "service_account", "project_id": "ours", "client_email": "a@b.test"}
    account |= {"private_key": key.decode(), "token_uri": f"{dsh.model.url}/token"}
    file = dsh.file(dsh.user_home / "account.json", json.dumps(account))
    dsh.env |= {"GOOGLE_APPLICATION_CREDENTIALS": str(file), "VERTEX_BASE_URL": dsh.model.url}
    # Whatever else the library would look up goes to the stand-in too, which refuses it.
    dsh.env |= {"CLOUD_ML_REGION": "europe-west1", "HTTPS_PROXY": dsh.model.url}
    token, answer = Reply(raw=b'{"access_token": "fresh", "expires_in": 3600}'), dsh.model.answer
    dsh.model.answer = lambda request: token if request.path == "/token" else answer(request)
    done = run(dsh, f"vertex/{model}", Reply(raw=stream_of(api, say("ok"))))
    assert (done.stdout, done.stderr) == ("ok\n", "")
    sent = dsh.requests[0]
    assert sent.path == f"/projects/ours/locations/europe-west1/{path}"
    assert (sent.headers["authorization"], sent.json.get("model")) == ("Bearer fresh", named)


def az_command(dsh, script):
    dsh.file(dsh.user_home / "bin/az", f"#!/bin/sh\n{script}\n").chmod(0o755)
    dsh.env["PATH"] = f"{dsh.user_home / 'bin'}{os.pathsep}{dsh.env['PATH']}"


@pytest.mark.parametrize(
    ("model", "key", "path", "header"),
    [
        ("gpt-6.2-sol", "key", "/openai/v1/responses", "api-key"),
        ("claude-sonnet-5-5", "key", "/anthropic/v1/messages", "x-api-key"),
        ("deepseek-v4-pro", "", "/openai/v1/chat/completions", "authorization"),
    ],
)
def test_azure_takes_a_key_or_the_sign_in_of_its_command_line(dsh, model, key, path, header):
    az_command(dsh, """echo '{"accessToken": "entra", "expires_on": 4000000000}'""")
    address = f"{dsh.model.url}/openai/deployments/d?api-version=1"
    dsh.env |= {"AZURE_OPENAI_ENDPOINT": address, "AZURE_OPENAI_API_KEY": key}
    assert run(dsh, f"azure/{model}", say("ok")).stdout == "ok\n"
    assert (dsh.requests[0].path, dsh.requests[0].headers[header]) == (path, key or "Bearer entra")


@pytest.mark.parametrize(
    ("cloud", "told"),
    [("bedrock", "aws sso login"), ("vertex", "gcloud auth"), ("azure", "az login")],
)
def test_without_credentials_each_cloud_says_how_to_sign_in(dsh, cloud, told):
    az_command(dsh, "exit 1")
    dsh.env |= {f"{cloud.upper()}_BASE_URL": dsh.model.url, "AWS_REGION": "us-east-1"}
    done = run(dsh, cloud)
    assert (done.returncode, told in done.stderr, len(done.stderr.splitlines())) == (1, True, 1)


def test_a_missing_library_names_its_extra(dsh):
    dsh.file(dsh.user_home / "absent/botocore.py", "")
    dsh.env |= {"PYTHONPATH": str(dsh.user_home / "absent"), "BEDROCK_BASE_URL": dsh.model.url}
    assert "install '.[bedrock]'" in run(dsh, "bedrock").stderr


def test_a_commands_token_is_kept_renewed_when_refused_and_never_shown(dsh):
    command = "echo >> runs; echo token-0123-$(grep -c '' runs)"
    gateway(dsh, MESSAGES, apiKeyCommand=command, compat={"bearerToken": True})
    turn = dsh.turn(fail(503), fail(401), fail(401, "token-0123-2 is wrong"))
    sent = [request.headers["authorization"][-1] for request in dsh.requests]
    assert (sent, turn.end.code, "0123" in turn.end.message) == (["1", "1", "2"], "AUTH", False)
    assert not (dsh.workspace / "runs").exists()


@pytest.mark.parametrize(
    ("command", "told"),
    [("echo log in >&2; exit 3", "exit code 3: log in"), ("echo a; echo b", "on one line")],
)
def test_a_command_that_gives_no_token_is_explained(dsh, command, told):
    gateway(dsh, CHAT, apiKeyCommand=command)
    assert told in dsh.turn().end.message and not dsh.requests


def test_a_gateway_for_claude_gets_its_bearer_token(dsh):
    dsh.env |= {"ANTHROPIC_BASE_URL": dsh.model.url, "ANTHROPIC_AUTH_TOKEN": "token"}
    dsh.turn(say("ok"), model="sonnet")
    headers = dsh.requests[0].headers
    assert (headers["authorization"], "x-api-key" in headers) == ("Bearer token", False)
