// Shows the parts that plugins have put in slots, the built-in views among them.

import { fill, h, icon } from "./dom.js";
import { setTabValue } from "./drafts.js";
import { language, t } from "./language.js";
import { toast } from "./overlays.js";
import { announce, get, post, subscribe, topics } from "./server.js";

const sheets = new Map();

export const partsOf = (slot) => (topics.parts ?? []).filter((part) => part.slot === slot);

/** Opens a pane, or with null closes it. `wanted` is for the pane itself, such as a file to show. */
export function openPane(id, wanted = {}) {
  setTabValue("pane", id);
  announce({ pane: { id, ...wanted } });
}

function loadStyle(href) {
  if (!sheets.has(href)) {
    const link = document.head.appendChild(h("link", { rel: "stylesheet", href }));
    sheets.set(href, { link, loaded: new Promise((done) => (link.onload = link.onerror = done)) });
  }
  return sheets.get(href).loaded;
}

/** Fills `element` with a part until `signal` is aborted. A broken part harms only itself. */
async function mount(part, element, given, signal) {
  const render = async () => {
    const path = `/parts/${part.slot}/${encodeURIComponent(part.id)}`;
    const { html } = await post(path, { session: part.session, ...given, language });
    if (!signal.aborted) element.innerHTML = html;
  };
  const listen = (topic, listener) => subscribe(topic, listener, signal);
  try {
    const [module] = await Promise.all([
      part.script && import(part.script),
      part.style && loadStyle(part.style),
      part.render && render(),
    ]);
    if (signal.aborted) return;
    const context = { ...given, language, signal, subscribe: listen, render, get, post, h, toast };
    const undo = await module?.default?.(element, context);
    if (typeof undo !== "function") return;
    if (signal.aborted) undo();
    else signal.addEventListener("abort", undo);
  } catch (error) {
    fill(element, h("p.problem", icon("alert"), `${t(part.title)}: ${error.message}`));
  }
}

/** A place for one part at a time. Call the result with the part that belongs there now. */
export function outlet(parent, given, signal) {
  let shown, life;
  return (part) => {
    if (JSON.stringify(part) === shown) return;
    shown = JSON.stringify(part);
    life?.abort();
    life = new AbortController();
    const element = part && h(".part", { class: part.render && "rendered", "data-part": part.id });
    fill(parent, element);
    if (part) mount(part, element, given, AbortSignal.any([signal, life.signal]));
  };
}

export function startSlots() {
  const outlets = new Map();
  subscribe("parts", (parts) => {
    for (const [href, { link }] of sheets) {
      if (parts.some((part) => part.style === href)) continue;
      link.remove();
      sheets.delete(href);
    }
    for (const { id } of partsOf("page")) {
      if (outlets.has(id)) continue;
      const parent = document.body.appendChild(h(".extra"));
      outlets.set(id, outlet(parent, {}, new AbortController().signal));
    }
    for (const [id, show] of outlets) show(partsOf("page").find((part) => part.id === id));
  });
}
