// Preferences, which this browser keeps.

import { button, fill, h } from "../dom.js";
import { openPatch } from "../editor.js";
import { language, prefer, preference, t } from "../language.js";
import { PRESETS } from "../pickers.js";
import { list, select, setting } from "./widgets.js";

/** A row that keeps the chosen one of `options` as a preference. */
function choice({ name, label, hint = null, options, fallback = "", after = null }) {
  const choose = (value) => (prefer(name, value || null), after?.(value));
  return setting(label, hint, select(options, preference(name, fallback), choose));
}

export default function (element) {
  const theme = choice({
    name: "theme",
    label: t("Theme"),
    options: { system: t("System"), light: t("Light"), dark: t("Dark") },
    after: (chosen) => (document.documentElement.dataset.theme = chosen),
  });
  const pageLanguage = choice({
    name: "language",
    label: t("Language"),
    options: { en: "English", zh: "中文" },
    fallback: language,
    after: () => location.reload(),
  });
  // Full access is chosen for one session at a time, past its warning.
  const presets = ["read-only", "workspace-write"].map((name) => [name, PRESETS[name].label]);
  const permission = choice({
    name: "permission",
    label: t("Permission"),
    hint: t("For new sessions"),
    options: { "": t("As configured"), ...Object.fromEntries(presets) },
  });
  const enter = choice({
    name: "enter",
    label: t("Enter while the agent works"),
    hint: t("Ctrl+Enter does the other"),
    options: { queue: t("Queue"), steer: t("Steer") },
  });
  const shortcuts = [
    [t("Search sessions"), "Ctrl K"],
    [t("New session"), "Ctrl Shift O"],
    [t("New line"), "Shift Enter"],
    [t("Stop"), "Esc"],
    [t("Move a session or a workspace"), "Alt ↑ ↓"],
  ];
  const editPatch = button(t("Open in your editor"), openPatch);
  fill(
    element,
    h("h2", t("Appearance")),
    list(theme, pageLanguage),
    h("h2", t("Sessions")),
    list(permission, enter),
    h("h2", t("Configuration")),
    list(h(".setting", h("span.grow", t("The patch file of dsh web")), editPatch)),
    h("h2", t("Keyboard")),
    list(shortcuts.map(([label, keys]) => setting(label, null, h("span.badge", keys)))),
  );
}
