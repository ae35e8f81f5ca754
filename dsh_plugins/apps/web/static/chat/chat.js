// The Chat tab: the conversation, what waits for the user, and the message box.

import { composer } from "../composer.js";
import { button, empty, fill, h, iconButton, onChange, refill } from "../dom.js";
import { t } from "../language.js";
import { pickers } from "../pickers.js";
import { announce, get, post, sessionPath, subscribe, topics, watch } from "../server.js";
import { dock, gauge } from "./dock.js";
import { prompts } from "./prompts.js";
import { liveReply, row } from "./rows.js";

const NEAR_END = 60;
const READ_ONLY = {
  folderless: t("The folder of this session is gone, so it can only be read."),
  elsewhere: t("Another dsh has this session open. You can follow it here."),
  subagent: t("This is a subagent's session. Send it messages from its parent's."),
};

/** The rows, in the order of the log whatever order they come in. */
function conversation(session, signal) {
  const [element, rows] = [h(".rows"), new Map()];
  const earlier = button(t("Show earlier messages"), loadEarlier, "quiet");
  earlier.hidden = true;

  function put(item) {
    const [old, life, json] = [rows.get(item.seq), new AbortController(), JSON.stringify(item)];
    if (old?.json === json) return;
    const wasOpened = old?.element.dataset.chosen;
    const fresh = row(item, { session, signal: AbortSignal.any([signal, life.signal]) });
    Object.assign(fresh.dataset, { seq: item.seq, lastSeq: item.lastSeq });
    if (wasOpened) Object.assign(fresh, { open: old.element.open }).dataset.chosen = true;
    old?.life.abort();
    rows.set(item.seq, { element: fresh, life, json });
    if (old) return old.element.replaceWith(fresh);
    let before = element.lastChild;
    while (before && Number(before.dataset.seq) > item.seq) before = before.previousSibling;
    element.insertBefore(fresh, before ? before.nextSibling : element.firstChild);
  }

  function take({ items, more, fresh }) {
    // After a rewind or a gap in the connection, only what is sent anew is known to stand.
    const active = new Set(items.map((item) => item.seq));
    for (const [seq, old] of fresh ? rows : []) {
      if (active.has(seq)) continue;
      old.life.abort();
      old.element.remove();
      rows.delete(seq);
    }
    if (more !== undefined) earlier.hidden = !more;
    const first = Number(element.firstChild?.dataset.seq ?? 0);
    for (const item of items) if (more !== undefined || item.seq >= first) put(item);
  }

  async function loadEarlier() {
    const anchor = element.firstChild;
    const page = await get(sessionPath(session, "/items"), { before: anchor.dataset.seq });
    const top = anchor.getBoundingClientRect().top;
    take(page);
    element.closest(".scroller").scrollTop += anchor.getBoundingClientRect().top - top;
  }

  /** Scrolls to the row that holds an event, such as the match of a search. */
  async function reveal(seq) {
    while (!earlier.hidden && Number(element.firstChild.dataset.seq) > seq) await loadEarlier();
    const all = [...element.children];
    const found =
      all.find((row) => Number(row.dataset.lastSeq) === seq) ??
      all.findLast((row) => Number(row.dataset.seq) <= seq);
    if (!found) return;
    for (const row of all) row.classList.toggle("found", row === found);
    if (found.matches("details")) found.open = true;
    announce({ revealed: seq });
    found.scrollIntoView({ block: "center" });
  }

  element.addEventListener("click", ({ target }) => {
    if (target.closest("summary")) target.closest("[data-seq]").dataset.chosen = true;
  });
  return { elements: [earlier, element], take, reveal };
}

function followEnd(scroller, content, signal) {
  const toEnd = () => scroller.scrollTo(0, scroller.scrollHeight);
  const jump = iconButton("down", t("Go to the end"), toEnd);
  let [following, lastTop] = [true, 0];
  jump.classList.add("jump");
  jump.hidden = true;
  scroller.addEventListener("scroll", () => {
    const isNear = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END;
    following = isNear || (following && scroller.scrollTop >= lastTop);
    lastTop = scroller.scrollTop;
    jump.hidden = following;
  });
  subscribe("sent", () => ((following = true), toEnd()), signal);
  subscribe("revealed", (seq) => (following &&= seq === null), signal);
  signal.addEventListener("abort", () => announce({ revealed: null }));
  const observer = new ResizeObserver(() => following && toEnd());
  [content, scroller].forEach((element) => observer.observe(element));
  signal.addEventListener("abort", () => observer.disconnect());
  return jump;
}

export default function (element, { session, signal }) {
  const { elements, take, reveal } = conversation(session, signal);
  const blank = empty("spark", t("What shall we work on?"));
  const content = h(".column.conversation", elements, liveReply(signal), blank);
  const scroller = h(
    ".scroller",
    { tabindex: 0, role: "log", "aria-live": "off", "aria-label": t("Chat") },
    content,
  );
  const controls = h(".pickers");
  const box = composer({ session, folder: () => topics["session/state"].cwd, controls, signal });
  const elsewhere = h(".strip.elsewhere");
  const afterDemo = h(
    ".strip.row",
    { hidden: true },
    h("span.grow", t("That was the demo, with a scripted model.")),
    h("a.button.primary", { href: "/" }, t("Work on your own project")),
  );
  const bottom = h(
    ".column.bottom",
    followEnd(scroller, content, signal),
    dock(session, signal),
    prompts(signal),
    box,
    afterDemo,
    elsewhere,
    gauge(signal),
  );
  blank.hidden = elsewhere.hidden = true;
  fill(element, scroller, bottom);

  const choose = (change) => post(sessionPath(session, "/choices"), change);
  const showPickers = onChange((choices) => refill(controls, pickers(choices, choose)));
  const showState = () => {
    const state = topics["session/state"];
    if (!state || !topics.setup) return;
    showPickers(state.choices, topics.setup);
    afterDemo.hidden = !state.choices.model?.startsWith("demo/") || state.status !== "idle";
    box.hidden = Boolean(state.readOnly) || !afterDemo.hidden;
    elsewhere.hidden = !state.readOnly;
    elsewhere.textContent = READ_ONLY[state.readOnly];
    blank.hidden = !state.blank;
  };
  for (const topic of ["session/state", "setup"]) subscribe(topic, showState, signal);

  // The topic holds only what last changed, so a tab that is opened later asks for all again.
  if (topics["session/items"] && !topics["session/items"].fresh) watch(session);
  const revealAsked = onChange((seq) => seq && reveal(Number(seq)));
  subscribe(
    "session/items",
    (items) => (take(items), revealAsked(topics.route.query.event)),
    signal,
  );
  subscribe("route", ({ query }) => topics["session/items"] && revealAsked(query.event), signal);
  const input = box.querySelector("textarea");
  input.setSelectionRange(input.value.length, input.value.length);
  if (
    matchMedia("(pointer: fine)").matches &&
    !document.activeElement.matches("input, .tabs a, .pane *")
  )
    input.focus();
}
