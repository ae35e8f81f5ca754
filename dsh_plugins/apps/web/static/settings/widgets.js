// What the sections of the settings are built from.

import { button, h, icon, iconButton } from "../dom.js";
import { menu } from "../overlays.js";

export const list = (...rows) => h(".box.list", rows);

export const headingWithAdd = (title, label, add) =>
  h(".row.heading-row", h("h2.grow", title), button([icon("plus"), label], add));

/** The left part of a row: a name with its badges, and what there is to say below them. */
export const named = (name, badges, ...below) =>
  h("span.grow", h(".row", h("strong.clip", name), badges), below);

export function menuButton(label, entries) {
  const element = iconButton("more", label, () => menu(element, entries));
  return element;
}

export function setting(label, hint, control) {
  return h("label.setting", h("span.grow", label, hint && h("small", hint)), control);
}

export function select(options, current, onChoose) {
  const option = ([value, label]) => h("option", { value, selected: value === current }, label);
  return h(
    "select",
    { onchange: ({ target }) => onChoose?.(target.value) },
    Object.entries(options).map(option),
  );
}
