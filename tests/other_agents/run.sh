#!/bin/sh
# Installs Codex and Claude Code from npm, and runs their tests where there is only loopback.
set -e
programs=${DSH_OTHER_AGENTS:-${XDG_CACHE_HOME:-$HOME/.cache}/dsh-other-agents}
[ -x "$programs/node_modules/.bin/claude" ] && [ -x "$programs/node_modules/.bin/codex" ] ||
  npm install --no-package-lock --prefix "$programs" @openai/codex @anthropic-ai/claude-code
# Set DSH_MARKETPLACE to a clone of another marketplace to load its plugins instead.
export DSH_MARKETPLACE=${DSH_MARKETPLACE:-$programs/marketplace}
[ -d "$DSH_MARKETPLACE" ] ||
  git clone -q --depth 1 https://github.com/anthropics/claude-plugins-official "$DSH_MARKETPLACE"
PATH=$programs/node_modules/.bin:$PATH
[ "$(id -u)" = 0 ] || as_root=--map-root-user
exec unshare $as_root --net sh -c 'ip link set lo up; exec "$@"' sh \
  pytest -m live "$(dirname "$0")" "$@"
