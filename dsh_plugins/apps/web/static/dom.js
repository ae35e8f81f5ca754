// Builds elements. A string is always text; only `trusted` takes HTML, and only the server's.

export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length) element.className = classes.join(" ");
  if (children[0]?.constructor === Object) assign(element, children.shift());
  return fill(element, children);
}

export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  return fill(assign(element, attributes), children);
}

function assign(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (name === "value") element.value = value;
    else if (name === "class") element.classList.add(...value.split(" ").filter(Boolean));
    else element.setAttribute(name, value === true ? "" : value);
  }
  return element;
}

/** Replaces the children. Lists are flattened; null, false, 0 and "" are left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

export function trusted(selector, html) {
  return Object.assign(h(selector), { innerHTML: html });
}

/** Returns a function that focuses the control that has the focus now, or its redrawn copy. */
export function rememberFocus(within = document.body) {
  const focused = document.activeElement;
  const key = within.contains(focused) && focused.getAttribute("data-key");
  const row = focused.closest(".setting")?.attributes ?? [];
  const selector = ({ name, value }) => `[${name}="${CSS.escape(value)}"]`;
  const inRow = [...row]
    .filter(({ name }) => name.startsWith("data-"))
    .map(selector)
    .join("");
  const redrawn = () =>
    within.querySelector(`${inRow} ${selector({ name: "data-key", value: key })}`);
  return () => {
    const target = key && (focused.isConnected ? focused : redrawn());
    if (target instanceof HTMLElement) target.focus();
  };
}

/** Redraws, and gives the focus back to the control with the same `data-key`. */
export function refill(element, ...children) {
  const restoreFocus = rememberFocus(element);
  fill(element, children);
  restoreFocus();
}

/** Wraps `draw` so that it runs only for arguments that differ from the last. */
export function onChange(draw) {
  let last;
  return (...values) => {
    const next = JSON.stringify(values);
    if (next !== last) draw(...values);
    last = next;
  };
}

export function debounce(action, milliseconds) {
  let timer;
  return (...values) => {
    clearTimeout(timer);
    timer = setTimeout(action, milliseconds, ...values);
  };
}

/** Runs an async action at once, and then never twice at a time nor sooner than `milliseconds` after. */
export function throttle(action, milliseconds) {
  let [running, wanted] = [false, false];
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    try {
      while (wanted) {
        wanted = false;
        await action();
        await new Promise((resolve) => setTimeout(resolve, milliseconds));
      }
    } finally {
      running = false;
    }
  };
}

const RING = "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18Z";
const ICONS = {
  agent: "M5 9h14v10H5zM12 9V5M10 5h4M9.5 13v2M14.5 13v2",
  alert: `${RING}M12 8v5M12 16v.1`,
  archive: "M4 5h16v4H4zM6 9v10h12V9M10 13h4",
  bell: "M6 17v-6a6 6 0 0 1 12 0v6m2 0H4m6 3h4",
  branch: "M7 4v16M17 5v3c0 5-10 2-10 8",
  check: "m5 12.5 4.5 4.5L19 7.5",
  circle: RING,
  clip: "m20 12-7 7a5.3 5.3 0 0 1-7.5-7.5l7.3-7.3a3.5 3.5 0 0 1 5 5L10.5 16.5a1.8 1.8 0 0 1-2.5-2.5l6.5-6.5",
  clock: `${RING}M12 7v5l3 2`,
  close: "M6 6l12 12M18 6 6 18",
  comment: "M4 5h16v11h-9l-4 4v-4H4z",
  copy: "M9 9h11v11H9zM15 5V4H4v11h1",
  done: `${RING}M8 12.5l3 2.5 5-5.5`,
  down: "m7 10 5 5 5-5",
  download: "M12 4v11m-5-4 5 5 5-5M5 20h14",
  edit: "M4 20l1-4.5L16 4.5 19.5 8 8.5 19zM13.5 7l3.5 3.5",
  eye: "M2.5 12C6 5 18 5 21.5 12 18 19 6 19 2.5 12ZM12 9.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5",
  file: "M6 3h8l4 4v14H6zM13.5 3v5H18",
  folder: "M3 6h6l2 2h10v11H3z",
  fork: "M12 21v-7L5 5m7 9 7-9M4.5 10V4.5H10m4 0h5.5V10",
  globe: `${RING}M3 12h18M12 3c-5 5-5 13 0 18 5-5 5-13 0-18`,
  goal: `${RING}M12 8a4 4 0 1 0 0 8 4 4 0 0 0 0-8`,
  link: "M10 7H8a5 5 0 0 0 0 10h2m4-10h2a5 5 0 0 1 0 10h-2M8.5 12h7",
  list: "M9 7h11M9 12h11M9 17h11M4.5 7v.1M4.5 12v.1M4.5 17v.1",
  minus: "M5 12h14",
  more: "M5.5 12a.5.5 0 1 0 0 .01M12.5 12a.5.5 0 1 0 0 .01M19.5 12a.5.5 0 1 0 0 .01",
  open: "M10 5H5v14h14v-5M14 4h6v6m0-6-9 9",
  pause: "M9 6v12M15 6v12",
  play: "M8 5v14l11-7z",
  question: `${RING}M9.5 9.5a2.5 2.5 0 1 1 4 2c-1 .7-1.5 1-1.5 2M12 16.5v.1`,
  plug: "M9 3v5m6-5v5M6 8h12v3a6 6 0 0 1-12 0zM12 17v4",
  plus: "M12 5v14M5 12h14",
  rewind: "M4 5v5h5M4.5 10A8 8 0 1 1 5 16",
  right: "m10 7 5 5-5 5",
  search: "M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14Zm5 12 4 4",
  send: "M12 19V5m-6 6 6-6 6 6",
  settings: "M4 8h9m4 0h3M4 16h3m4 0h9M15 5.5v5M9 13.5v5",
  shield: "M12 3 5 6v6c0 4 3 7 7 9 4-2 7-5 7-9V6z",
  sidebar: "M4 5h16v14H4zM9.5 5v14",
  spark: "M12 3c1 6 3 8 9 9-6 1-8 3-9 9-1-6-3-8-9-9 6-1 8-3 9-9Z",
  stop: "M8 8h8v8H8z",
  terminal: "m5 7 5 5-5 5m8 1h6",
  like: "M4 11h4v9H4zM8 11l4-7c2 0 2.5 1.5 2 3l-.5 3H20l-2 10H8",
  dislike: "M4 13h4V4H4zM8 13l4 7c2 0 2.5-1.5 2-3l-.5-3H20L18 4H8",
  trash: "M4 7h16M9 7V4h6v3M6.5 7l1 13h9l1-13",
  up: "m7 14 5-5 5 5",
};

export function icon(name) {
  const attributes = { class: `icon icon-${name}`, viewBox: "0 0 24 24", "aria-hidden": "true" };
  return svg("svg", attributes, svg("path", { d: ICONS[name] ?? ICONS.plug }));
}

export function button(label, onclick, kind = "") {
  return h(
    "button.button",
    { type: "button", class: kind, "data-key": [label].flat().at(-1), onclick },
    label,
  );
}

export function iconButton(name, label, onclick) {
  const attributes = { type: "button", title: label, "aria-label": label, "data-key": label };
  return h("button.icon-button", { ...attributes, onclick }, icon(name));
}

/** A button in the summary of a `fold`, which a click on it leaves as it is. */
export const summaryButton = (name, label, run) =>
  iconButton(name, label, (event) => (event.preventDefault(), run()));

export const searchInput = (label) =>
  h("input", { type: "search", placeholder: label, "aria-label": label });

export function empty(name, title, text) {
  return h(".empty", icon(name), h("strong", title), text && h("p", text));
}

/** A `details` whose content is made when it is first opened. */
export function fold(selector, summary, content, open = false) {
  const element = h(`details${selector}`, { open }, h("summary", summary));
  const show = () =>
    element.open && element.children.length < 2 && element.append(h(".folded", content()));
  element.addEventListener("toggle", show);
  show();
  return element;
}

export function facts(pairs) {
  const known = pairs.filter((pair) => pair && pair[1] != null && pair[1] !== "");
  return h(
    "dl.facts",
    known.map(([name, value]) => [h("dt", name), h("dd", value)]),
  );
}
