"""Finds the programs and downloads that commands need although they lie in a closed folder."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping

from dsh_plugins.execution.access import real_paths
from dsh_plugins.execution.files import exists, listing

PathTest = Callable[[str], bool]
_OF_THE_SYSTEM = ("/bin", "/sbin", "/usr/bin", "/usr/sbin")
_VERSION_MANAGERS = (
    *(".pyenv", ".rbenv", ".nodenv", ".goenv", ".jenv", ".rvm", ".nvm", ".fnm", ".volta", ".asdf"),
    *(".sdkman", ".ghcup", ".opam", ".juliaup", ".local/share/fnm", ".local/share/mise"),
    *("miniconda3", "anaconda3", "miniforge3", "micromamba", ".conda/envs", ".nix-profile"),
)
_DOWNLOADS = (
    *(".rustup/toolchains", ".local/share/uv/python", ".local/share/powershell/Modules", ".jdks"),
    *(".cache/ms-playwright", ".cache/puppeteer", ".cache/Cypress", ".cache/huggingface/hub"),
    *(".cache/node/corepack/v1", ".cache/pypoetry/virtualenvs", ".local/share/virtualenvs"),
    *("Library/Caches/ms-playwright", "Library/Caches/Cypress"),
)
"""Folders with one entry for each download, beside which commands can put their own."""
_TOOLCHAIN_VARIABLES = (
    *("VIRTUAL_ENV", "CONDA_PREFIX", "MAMBA_ROOT_PREFIX", "GOROOT", "PLAYWRIGHT_BROWSERS_PATH"),
    *("NVM_DIR", "ASDF_DIR", "ASDF_DATA_DIR", "SDKMAN_DIR", "FNM_DIR", "RUSTUP_HOME", "VOLTA_HOME"),
    *("JAVA_HOME", "MAVEN_HOME", "GRADLE_HOME", "ANDROID_HOME", "ANDROID_NDK_HOME", "CUDA_HOME"),
    *("GEM_HOME", "PYENV_ROOT", "RBENV_ROOT", "DOTNET_ROOT", "FLUTTER_ROOT", "ANDROID_SDK_ROOT"),
    *("VCPKG_ROOT", "PYTHONPATH", "CLASSPATH", "CPATH", "NODE_PATH", "GEM_PATH", "PKG_CONFIG_PATH"),
    *("CMAKE_PREFIX_PATH", "LIBRARY_PATH", "LD_LIBRARY_PATH", "SSL_CERT_FILE", "SSL_CERT_DIR"),
    *("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "PIP_CERT", "GIT_SSL_CAINFO"),
)
_XDG_FOLDERS = {
    ".cache": "XDG_CACHE_HOME",
    ".config": "XDG_CONFIG_HOME",
    ".local/share": "XDG_DATA_HOME",
    ".cargo": "CARGO_HOME",
}


def real_place(name: str, home: str, env: Mapping[str, str]) -> str:
    """Say where the user keeps what is by default at `~/NAME`."""
    for folder, variable in _XDG_FOLDERS.items():
        if name.startswith(f"{folder}/") and env.get(variable, "").startswith("/"):
            return env[variable] + name.removeprefix(folder)
    return f"{home}/{name}"


def managed(home: str, env: Mapping[str, str]) -> Iterator[tuple[str, str, bool]]:
    """Yield each name below the home, its real place, and whether commands may add entries."""
    for name in (*_VERSION_MANAGERS, *_DOWNLOADS):
        if exists(place := real_place(name, home, env)):
            yield name, place, name in _DOWNLOADS


def needed(env: Mapping[str, str], is_closed: PathTest, is_trusted: PathTest) -> Iterator[str]:
    """Yield the installations that `PATH` and other variables name, and dsh's own."""
    yield from (sys.prefix, sys.base_prefix, sys.executable)
    yield from (path for path in sys.path if path.endswith("-packages"))
    for package in ("dsh_core", "dsh_hookspecs", "dsh_plugins"):
        yield from getattr(sys.modules.get(package), "__path__", ())
    for name in env.keys() & _TOOLCHAIN_VARIABLES:
        yield from filter(os.path.isabs, env[name].split(os.pathsep))
    for folder in dict.fromkeys(filter(os.path.isabs, env.get("PATH", "").split(os.pathsep))):
        folder = os.path.normpath(folder)
        if folder in _OF_THE_SYSTEM or not (exists(folder) and is_trusted(folder)):
            continue
        prefix = folder
        if is_closed(folder) or is_closed(*real_paths([folder])):
            yield from (folder, prefix := _installation_of(folder))
        if prefix == folder:  # as in ~/.local/bin, links lead to what pipx and uv have installed
            for link in _links_into_closed_folders(folder, is_closed):
                if is_trusted(link):
                    yield from (link, _installation_of_program(os.path.realpath(link)))


def user_site_packages(home: str) -> list[str]:
    """List the folders in which `pip install --user` has put packages."""
    folders = (f"{folder}/site-packages" for folder in listing(f"{home}/.local/lib"))
    return [*filter(exists, folders)]


def _links_into_closed_folders(folder: str, is_closed: PathTest) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            targets = {entry.path: os.readlink(entry) for entry in entries if entry.is_symlink()}
    except OSError:
        return []
    return [p for p, to in targets.items() if is_closed(os.path.normpath(os.path.join(folder, to)))]


def _installation_of(folder: str) -> str:
    """Return the prefix around a folder of programs, unless it may also hold the user's data."""
    prefix, name = os.path.split(folder)
    has_libraries = any(exists(f"{prefix}/{part}") for part in ("lib", "libexec", "pkg/tool"))
    is_users = any(exists(f"{prefix}/{part}") for part in (".git", ".env", ".config", ".ssh"))
    is_prefix = name in ("bin", "sbin") and has_libraries and not prefix.endswith("/.local")
    if name == ".bin" and prefix.endswith("/node_modules"):
        return prefix
    return prefix if is_prefix and not is_users else folder


def _installation_of_program(path: str) -> str:
    above, modules, _ = path.partition("/node_modules/")
    if modules:
        return f"{above}/node_modules"
    folder = os.path.dirname(path)
    return prefix if (prefix := _installation_of(folder)) != folder else path
