import pytest

from dsh_hookspecs.errors import ConfigError


@pytest.mark.parametrize(
    ("plugin", "key", "value"),
    [
        ("compaction-basic", "thresholdRatio", 80),
        ("compaction-basic", "retainRatio", 16),
        ("compaction-basic", "maxTokens", 0),
        ("compaction-basic", "headChars", -1),
        ("compaction-basic", "tailChars", 100_000),
        ("spill-policy", "maxInlineBytes", -1),
        ("agent-instructions", "maxBytes", -1),
        ("agent-instructions", "fileNames", [""]),
        ("checkpoints", "keepDays", -1),
        ("checkpoints", "maxFiles", -1),
        ("session-telemetry-otel", "endpoint", "localhost"),
    ],
)
def test_a_senseless_value_is_refused_with_its_key(dsh, plugin, key, value):
    row = f"id: {plugin}, disabled: false, required: true"
    dsh.patch(f"- {{{row}, merge: {{{key}: {value}}}}}")
    with pytest.raises(ConfigError, match=key):
        dsh.turn()
