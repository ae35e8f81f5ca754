"""The default sandbox must not be in the way. Packages come from a server of the test's own."""

import functools
import hashlib
import io
import json
import os
import shutil
import sys
import tarfile
import threading
import zipfile
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from dsh_plugins.testing import call, say
from support import git, need

pytestmark = [pytest.mark.usefixtures("backend"), pytest.mark.slow]
WHEEL = {
    "tiny.py": "def main(): print(42)",
    "tiny-1.dist-info/entry_points.txt": "[console_scripts]\ntiny = tiny:main\n",
    "tiny-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n",
    "tiny-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "tiny-1.dist-info/RECORD": "",
}
TARBALL = {"package.json": b'{"name": "tiny", "version": "1.0.0"}', "index.js": b"exports.a = 42"}
PYTHON_TEST = "import tiny, unittest\nclass A(unittest.TestCase):\n def test_a(self): tiny.main()"
GO_MODULE = {"go.mod": "module example.org/tiny\n", "a.go": "package tiny\nconst A = 42\n"}


class Registry(SimpleHTTPRequestHandler):
    """It serves pip, npm and Go from one folder, and keeps a list of the packages fetched."""

    def log_message(self, *_):
        if self.path.endswith((".whl", ".tgz", ".zip")):
            self.server.downloads.append(self.path)

    def end_headers(self):
        self.send_header("Cache-Control", "max-age=3600")
        super().end_headers()


def zipped(path, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)


@pytest.fixture
def registry(tmp_path):
    zipped(tmp_path / "simple/tiny/tiny-1-py3-none-any.whl", WHEEL)
    go = tmp_path / "example.org/tiny/@v"
    zipped(go / "v1.0.0.zip", {f"example.org/tiny@v1.0.0/{n}": c for n, c in GO_MODULE.items()})
    (go / "v1.0.0.mod").write_text(GO_MODULE["go.mod"])
    (go / "v1.0.0.info").write_text('{"Version": "v1.0.0"}')
    with tarfile.open(tmp_path / "tiny.tgz", "w:gz") as tarball:
        for name, content in TARBALL.items():
            (member := tarfile.TarInfo(f"package/{name}")).size = len(content)
            tarball.addfile(member, io.BytesIO(content))
    with HTTPServer(("127.0.0.1", 0), functools.partial(Registry, directory=tmp_path)) as server:
        server.url, server.downloads = f"http://127.0.0.1:{server.server_port}", []
        digest = hashlib.sha1((tmp_path / "tiny.tgz").read_bytes()).hexdigest()
        dist = {"tarball": f"{server.url}/tiny.tgz", "shasum": digest}
        versions = {"1.0.0": {"name": "tiny", "version": "1.0.0", "dist": dist}}
        listing = {"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": versions}
        (tmp_path / "tiny").write_text(json.dumps(listing))
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


def output_of(dsh, script):
    return dsh.turn(call("bash", command=f"set -e; {script}"), say("ok")).results[0]


def cold_then_warm(dsh, script, registry=None):
    """Run it in two runs. The second must download nothing, and neither writes in the real home."""
    before = set(os.listdir(dsh.user_home))
    assert output_of(dsh, script) == "42"
    fetched = registry and [*registry.downloads]
    assert output_of(dsh, script) == "42"
    assert not registry or (fetched and registry.downloads == fetched)
    assert set(os.listdir(dsh.user_home)) == before


def install_in_home(dsh, folder, *programs):
    """Put programs on PATH by way of the home folder alone, as a version manager does."""
    (own := dsh.user_home / folder).mkdir(parents=True)
    for program in map(Path, programs):
        (own / program.name).symlink_to(program)
    dsh.env["PATH"] = f"{own}:/usr/bin:/bin"


def test_venv_and_pip(dsh, registry):
    settings = f"[global]\nindex-url = {registry.url}/simple\ntrusted-host = 127.0.0.1\n"
    dsh.file(dsh.user_home / ".config/pip/pip.conf", settings)
    install_in_home(dsh, ".pyenv/shims", python := Path(sys.executable).resolve())
    venv = f"test -e .venv || {python.name} -m venv .venv"
    install = ".venv/bin/pip install -q --disable-pip-version-check --force-reinstall tiny"
    dsh.file("test_a.py", PYTHON_TEST)
    use = ".venv/bin/python -m unittest 2>$TMPDIR/log"
    cold_then_warm(dsh, f"{venv}; {install}; {use}", registry)


def test_uv_from_the_home_folder(dsh, registry):
    (own := dsh.user_home / ".local/bin").mkdir(parents=True)
    shutil.copy(need("uv"), own / "uv")
    dsh.env |= {"PATH": f"{own}:/usr/bin:/bin", "UV_PYTHON": sys.executable}
    dsh.file(dsh.user_home / ".config/uv/uv.toml", f'index-url = "{registry.url}/simple"\n')
    dsh.file("test_a.py", PYTHON_TEST)
    project = "rm -rf .venv; uv venv -q; uv pip install -q -p .venv tiny"
    tests = "uv run -q -p .venv python -m unittest &>$TMPDIR/log"
    cold_then_warm(dsh, f"{project}; {tests}; uv tool install -q tiny; tiny", registry)


@pytest.mark.parametrize("install", ["npm install --no-audit", "pnpm add"])
def test_npm_and_pnpm(dsh, registry, install):
    program = install.split()[0]
    install_in_home(dsh, ".nvm/versions/node/v22/bin", need("node"), need(program))
    dsh.file(dsh.user_home / ".npmrc", f"registry={registry.url}/\nupdate-notifier=false\n")
    dsh.file("package.json", '{"scripts": {"test": "node test.js"}}')
    dsh.file("test.js", 'console.log(`${require("tiny").a}`)')
    use = f"{program} --silent test"
    cold_then_warm(dsh, f"rm -rf node_modules; {install} --silent tiny; {use}", registry)
    assert not [name for name in os.listdir(dsh.workspace) if name.startswith(".")]


def test_a_global_install_of_npm_goes_to_the_stand_in_home(dsh):
    need("npm")
    dsh.file(dsh.user_home / ".npmrc", "prefix=/usr\nupdate-notifier=false")
    dsh.file("tool/package.json", '{"name": "tiny", "version": "1.0.0", "bin": "a.js"}')
    dsh.file("tool/a.js", "#!/usr/bin/env node\nconsole.log('42')")
    assert output_of(dsh, "npm install -g --silent --offline --install-links ./tool; tiny") == "42"
    assert not (dsh.user_home / ".local").exists()


def test_cargo(dsh):
    install_in_home(dsh, ".cargo/bin", *map(need, ("cargo", "rustc", "rustdoc")))
    dsh.env["PATH"] += f":{Path(need('cargo')).parent}"  # conda's Rust brings its own linker
    rustup = Path(os.environ.get("RUSTUP_HOME") or Path.home() / ".rustup")
    if rustup.exists():
        (dsh.user_home / ".rustup").symlink_to(rustup)
    dsh.file(dsh.user_home / ".cargo/config.toml", "[term]\nquiet = true\n")
    manifest = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
    part = dsh.file("part/Cargo.toml", manifest.format("tiny")).parent
    dsh.file("part/src/lib.rs", "pub const A: u8 = 42;")
    for arguments in (["init"], ["add", "."], ["commit", "-m", "first"]):
        git(part, *arguments)
    dependency = f'[dependencies]\ntiny = {{ git = "file://{part}" }}\n'
    dsh.file("app/Cargo.toml", manifest.format("app") + dependency)
    dsh.file("app/src/main.rs", "fn main() {}\n#[test] fn a() { assert_eq!(tiny::A, 42) }")
    offline = "$(test -e ~/.cargo/git && echo --offline || true)"
    cold_then_warm(dsh, f"cd app; cargo test {offline} | grep -q '1 passed'; echo 42")


def test_go(dsh, registry):
    install_in_home(dsh, "sdk/go/bin", need("go"))
    settings = f"GOPROXY={registry.url}\nGOSUMDB=off\nGOTOOLCHAIN=local\nCGO_ENABLED=0\n"
    dsh.file(dsh.user_home / ".config/go/env", settings)
    dsh.file("go.mod", "module app\ngo 1.19\n")
    imports = 'import ("testing"; "example.org/tiny")'
    test = "func TestA(t *testing.T) { if tiny.A != 42 { t.Fail() } }"
    dsh.file("a_test.go", f"package app\n{imports}\n{test}\n")
    get = "go get example.org/tiny@v1.0.0 2>$TMPDIR/log"
    # A cold cache has Go's runtime compiled, which is several times quicker without optimizing.
    test = "go test -count=1 -vet=off -gcflags='all=-N -l -dwarf=false' . | grep -q ^ok"
    cold_then_warm(dsh, f"{get}; {test}; echo 42", registry)


def test_pytest_and_a_commit(dsh):
    git(dsh.workspace, "init")
    dsh.file(
        "test_a.py",
        "import multiprocessing, os\n"
        "def test_a(tmp_path):\n"
        "    (tmp_path / 'a').touch(), os.openpty(), multiprocessing.Lock()\n",
    )
    tests = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q"
    commit = "git add -A; git -c user.name=A -c user.email=a@b commit -qm first"
    assert "1 passed" in output_of(dsh, f"{tests}; {commit}")
    assert git(dsh.workspace, "log", "--format=%s") == "first\n"
