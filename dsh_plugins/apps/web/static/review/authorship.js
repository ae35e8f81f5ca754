// Marks a changed file whose diff may not be the agent's work alone.

import { h } from "../dom.js";
import { t } from "../language.js";

/** Says in a sentence that the user's lines may be in a file's diff, or returns nothing. */
export function authorshipDoubt({ shared, assumed }) {
  return (
    (shared || assumed) && t("Lines that you wrote while a command ran may count as the agent's.")
  );
}

export function authorshipBadge(file) {
  const title = authorshipDoubt(file);
  if (file.shared) return h("span.badge.warn", { title }, t("Also edited by you"));
  return file.assumed && h("span.badge", { title }, t("By a command, or by you"));
}
