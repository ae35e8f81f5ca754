// Links to the place in this page that does what a message advises for the terminal.

import { h } from "./dom.js";
import { t } from "./language.js";

const PLACES = [
  [/`dsh (mcp|plugin) /, "/settings/extensions", t("Do this in Settings")],
  [/`dsh (key|models)\b/, "/settings/models", t("Do this in Settings")],
  [/`dsh trust\b/, "/", t("Review them on the start screen")],
];

export function linkFor(message) {
  const [, href, label] = PLACES.find(([command]) => message.match(command)) ?? [];
  return href && h("a", { href }, label);
}
