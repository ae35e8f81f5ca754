// The Terminal pane. The server keeps the screen; this draws it and passes the keys on.

import { button, fill, h, iconButton, onChange, throttle } from "../dom.js";
import { t } from "../language.js";
import { confirmDanger } from "../overlays.js";
import { api, get, post, sessionPath } from "../server.js";

const SCROLLBACK = 2000;
const ESC = "\x1b";
const CURSOR_KEYS = {
  ArrowUp: "A",
  ArrowDown: "B",
  ArrowRight: "C",
  ArrowLeft: "D",
  Home: "H",
  End: "F",
};
const NUMBERED_KEYS = {
  Insert: 2,
  Delete: 3,
  PageUp: 5,
  PageDown: 6,
  F5: 15,
  F6: 17,
  F7: 18,
  F8: 19,
  F9: 20,
  F10: 21,
};
const OTHER_KEYS = {
  Enter: "\r",
  Backspace: "\x7f",
  Tab: "\t",
  Escape: ESC,
  F1: `${ESC}OP`,
  F2: `${ESC}OQ`,
  F3: `${ESC}OR`,
  F4: `${ESC}OS`,
};
/** For a phone, whose keyboard lacks them. */
const KEY_BUTTONS = {
  Esc: { key: "Escape" },
  Tab: { key: "Tab" },
  "^C": { key: "c", ctrlKey: true },
  "↑": { key: "ArrowUp" },
  "↓": { key: "ArrowDown" },
};
const NAMED = {
  black: "muted",
  red: "bad",
  green: "good",
  brown: "warn",
  blue: "accent",
  magenta: "violet",
  cyan: "teal",
  white: "text",
};

/** Returns what a terminal sends for a key, or nothing if the browser should handle it. */
function sequence(
  { key, ctrlKey = false, altKey = false, shiftKey = false, metaKey = false },
  modes,
) {
  if (metaKey || (ctrlKey && altKey)) return null; // the latter is AltGr
  const modifier = 1 + Number(shiftKey) + 2 * Number(altKey) + 4 * Number(ctrlKey);
  if (CURSOR_KEYS[key])
    return (
      ESC + (modifier > 1 ? `[1;${modifier}` : modes.applicationKeys ? "O" : "[") + CURSOR_KEYS[key]
    );
  if (NUMBERED_KEYS[key]) return shiftKey ? null : `${ESC}[${NUMBERED_KEYS[key]}~`;
  if (key === "Tab" && shiftKey) return null; // the way out for a keyboard's user
  if (OTHER_KEYS[key]) return (altKey ? ESC : "") + OTHER_KEYS[key];
  if (altKey && /^[ -~]$/.test(key)) return ESC + key;
  const isClipboard = key === "v" || (key === "c" && !getSelection().isCollapsed);
  if (!ctrlKey || shiftKey || isClipboard || !/^[ a-z[\\\]]$/.test(key)) return null;
  return String.fromCharCode(key.charCodeAt(0) & 0x1f);
}

function colour(name, fallback) {
  const named = NAMED[name.replace(/^b[fr]ight/, "")];
  return name === "default" ? fallback : named ? `var(--${named})` : `#${name}`;
}

function run([text, foreground, background, styles]) {
  if (!styles && foreground === "default" && background === "default") return text;
  const isReversed = styles.includes("r");
  const colours = [
    colour(foreground, isReversed && "var(--text)"),
    colour(background, isReversed && "var(--panel)"),
  ];
  const [color, backgroundColor] = (isReversed ? colours.reverse() : colours).map(
    (value) => value || "",
  );
  return h("span", { style: { color, backgroundColor }, "data-style": styles }, text);
}

const row = (runs) => h("div", runs.map(run));

export default async function (element, { session, signal }) {
  const path = sessionPath(session, "/terminal");
  const [above, screen, probe] = [h("div"), h(".screen"), h("span.probe", "0".repeat(100))];
  const input = h("textarea", {
    "aria-label": t("Terminal input"),
    autocapitalize: "off",
    autocomplete: "off",
    spellcheck: "false",
  });
  const view = h(".scroller.terminal", probe, above, screen, input);
  let state = { version: 0, scrolled: 0, ended: false, bracketedPaste: false };
  let unsent = "";
  let rowsDrawn = [];

  const size = () => {
    const { width, height } = probe.getBoundingClientRect();
    return {
      rows: Math.floor((view.clientHeight - 16) / height),
      columns: Math.floor(((view.clientWidth - 20) / width) * 100),
    };
  };
  // One request at a time, or keys could overtake each other.
  const flush = throttle(() => {
    const text = unsent;
    unsent = "";
    return text && post(`${path}/input`, { text });
  }, 0);
  const type = (text) => {
    unsent += text;
    view.scrollTop = view.scrollHeight;
    return flush();
  };

  function draw(next) {
    const isAtEnd = view.scrollHeight - view.scrollTop - view.clientHeight < 40;
    if (next.scrolled < state.scrolled) fill(above);
    above.append(...next.above.map(row));
    while (above.children.length > SCROLLBACK) above.firstChild.remove();
    // Rows that are the same stay, and so does a selection in them.
    rowsDrawn = next.rows.map((runs, y) => {
      const json = JSON.stringify(runs);
      if (!screen.children[y]) screen.append(row(runs));
      else if (json !== rowsDrawn[y]) screen.children[y].replaceWith(row(runs));
      return json;
    });
    while (screen.children.length > next.rows.length) screen.lastChild.remove();
    state = next;
    if (isAtEnd) view.scrollTop = view.scrollHeight;
  }

  const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
  async function follow() {
    while (!signal.aborted && !state.ended) {
      try {
        // A browser has few connections to a server, which a hidden tab must not hold.
        if (!document.hidden)
          draw(await get(path, { version: state.version, scrolled: state.scrolled }));
        await pause(document.hidden ? 300 : 16);
      } catch (error) {
        if (error.code) break;
        await pause(1000);
      }
    }
    [restart.hidden, close.hidden] = [false, true];
  }

  async function start() {
    await post(path, { ...size(), start: true });
    state = { ...state, version: 0, scrolled: 0, ended: false };
    fill(above);
    [restart.hidden, close.hidden] = [true, false];
    input.focus();
    follow();
  }

  const confirmClose = () =>
    confirmDanger(t("End the shell and all that runs in it?"), t("End it"), () =>
      api("DELETE", path),
    );
  const restart = Object.assign(button(t("Start a new shell"), start), { hidden: true });
  const close = iconButton("trash", t("End the shell"), confirmClose);
  const keyButton = ([label, key]) =>
    button(label, () => (type(sequence(key, state)), input.focus()), "quiet");
  const takeTyped = (event) => {
    if (event.isComposing) return;
    type(input.value.replaceAll("\n", "\r"));
    input.value = "";
  };
  input.addEventListener("input", takeTyped);
  input.addEventListener("compositionend", takeTyped);
  view.addEventListener("keydown", (event) => {
    const text = !event.isComposing && sequence(event, state);
    if (!text) return;
    event.preventDefault();
    event.stopPropagation();
    type(text);
  });
  input.addEventListener("paste", (event) => {
    event.preventDefault();
    // An escape in the text could end the paste early, and run the rest as typed commands.
    const text = event.clipboardData
      .getData("text/plain")
      .replaceAll(ESC, "")
      .replace(/\r?\n/g, "\r");
    type(state.bracketedPaste ? `${ESC}[200~${text}${ESC}[201~` : text);
  });
  view.addEventListener(
    "click",
    () => getSelection().isCollapsed && input.focus({ preventScroll: true }),
  );
  const note = h(
    "small.clip.grow",
    t("Your own shell, with no sandbox. The agent does not see it."),
  );
  fill(
    element,
    h(".pane-bar", note, restart, close),
    view,
    h(".pane-bar.keys", Object.entries(KEY_BUTTONS).map(keyButton)),
  );
  await start();
  const resize = onChange((next) => next.rows > 0 && post(path, next));
  const observer = new ResizeObserver(throttle(() => resize(size()), 200));
  observer.observe(view);
  return () => observer.disconnect();
}
