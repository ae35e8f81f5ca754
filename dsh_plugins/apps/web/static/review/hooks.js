// Asks whether git's hooks should run. They run outside the sandbox, and often run workspace files.

import { h } from "../dom.js";
import { t } from "../language.js";

export function hooksQuestion(hooks) {
  const option = (value, label) =>
    h("label.row", h("input", { type: "radio", name: "hooks", value, required: true }), label);
  return (
    hooks.length > 0 &&
    h(
      ".field",
      h("span", t("This repository has git hooks: {names}", { names: hooks.join(", ") })),
      h("small", t("They run outside the sandbox, and may run files that the agent has changed.")),
      option("run", t("Run the hooks")),
      option("skip", t("Skip the hooks")),
    )
  );
}

/** True or false as the user chose, or null if they were not asked. */
export const runsHooks = (form) => (form.has("hooks") ? form.get("hooks") === "run" : null);
