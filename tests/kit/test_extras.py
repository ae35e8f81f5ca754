import sys

from dsh_plugins.kit.extras import install_advice


def test_pip_is_run_in_the_environment_of_dsh(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.setattr(sys, "executable", "/my env/python")
    assert install_advice("otel").endswith(": '/my env/python' -m pip install '.[otel]'")


def test_a_uv_tool_keeps_the_extras_that_it_has(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    (tmp_path / "uv-receipt.toml").write_text(
        '[tool]\nrequirements = [{ name = "dsh-harness", extras = ["bedrock"], directory = "/d" }]'
    )
    assert install_advice("otel").endswith(": uv tool install '.[bedrock,otel]'")
