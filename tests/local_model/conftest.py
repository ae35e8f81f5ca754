"""Real model servers on loopback, all serving one small model."""

import contextlib
import json
import os
import socket
import subprocess
import urllib.request
from pathlib import Path

import pytest

from support import need, wait_until

HERE = Path(__file__).parent
CACHE = Path(os.environ.get("DSH_LOCAL_MODEL_CACHE") or Path.home() / ".cache/dsh-local-model")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return str(probe.getsockname()[1])


@contextlib.contextmanager
def serving(command, port, health, **variables):
    url = f"http://127.0.0.1:{port}"

    def healthy():
        assert server.poll() is None, "the server has ended"
        try:
            return urllib.request.urlopen(url + health).status == 200
        except OSError:
            return False

    with subprocess.Popen(command, env=os.environ | variables) as server:
        try:
            wait_until(healthy, 600)
            yield url
        finally:
            server.terminate()


@pytest.fixture(scope="session")
def local_model():
    """The address of llama.cpp, whose chat template demands alternating roles."""
    need("micromamba")
    with serving([HERE / "serve.sh", CACHE, port := free_port()], port, "/health") as url:
        yield url


@pytest.fixture(scope="session")
def ollama(local_model, tmp_path_factory):
    """The address of Ollama, with a default window that is too small for dsh's first request."""
    program, home, port = (
        CACHE / "ollama/bin/ollama",
        tmp_path_factory.mktemp("ollama"),
        free_port(),
    )
    if not program.exists():
        create = "micromamba", "create", "-qy", "-c", "conda-forge", "-p", CACHE / "ollama"
        subprocess.run([*create, "ollama=0.24.0=cpu*"], check=True)
    (home / "Modelfile").write_text(
        f"FROM {CACHE / 'smollm2-135m-q8_0.gguf'}\n"
        f'TEMPLATE """{(HERE / "ollama.tmpl").read_text()}"""\n'
        "PARAMETER temperature 0\nPARAMETER num_thread 1\n"
    )
    variables = {
        "HOME": str(home),
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_CONTEXT_LENGTH": "256",
        "OLLAMA_NO_CLOUD": "1",
    }
    with serving([program, "serve"], port, "/api/version", **variables) as url:
        subprocess.run([program, "create", "smollm2"], cwd=home, env=variables, check=True)
        yield url


@pytest.fixture(scope="session")
def litellm(local_model, tmp_path_factory):
    """The address of a LiteLLM proxy in front of llama.cpp. Its key is `sk-proxy-0123`."""
    target = {"model": "hosted_vllm/smollm2", "api_base": f"{local_model}/v1"}
    prices = {"input_cost_per_token": 1e-6, "output_cost_per_token": 2e-6}
    info = {"max_input_tokens": 3000, "max_output_tokens": 200}
    entry = {"model_name": "small", "litellm_params": target | prices, "model_info": info}
    config = tmp_path_factory.mktemp("litellm") / "config.yaml"
    config.write_text(json.dumps({"model_list": [entry]}))
    command = [need("uv"), "tool", "run", "--from", "litellm[proxy]", "litellm", "--config", config]
    command += ["--host", "127.0.0.1", "--port", port := free_port()]
    variables = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MASTER_KEY": "sk-proxy-0123"}
    with serving(command, port, "/health/liveliness", **variables) as url:
        yield url
