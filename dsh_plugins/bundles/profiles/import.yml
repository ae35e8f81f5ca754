summary: Bring over your set-up from Claude Code or Codex
bundles: [base, import]
layers: changes
