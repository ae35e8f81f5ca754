// The box that a message is written in.

import { linkFor } from "./advice.js";
import { attachments, encoded } from "./attachments.js";
import { completion } from "./completion.js";
import { h, iconButton } from "./dom.js";
import { draftOf, saveDraft } from "./drafts.js";
import { timeZone } from "./format.js";
import { preference, t } from "./language.js";
import { toast } from "./overlays.js";
import { go, sessionUrl } from "./router.js";
import { announce, api, download, get, post, sessionPath, subscribe, topics } from "./server.js";

const isTouch = matchMedia("(pointer: coarse)").matches;
const SESSIONS_OFFERED = 5;

function otherSessions(own, text) {
  const wanted = text.toLowerCase().replace(/^session:/, "");
  return (topics.sessions?.sessions ?? [])
    .filter(({ id, title }) => id !== own && title.toLowerCase().includes(wanted))
    .slice(0, SESSIONS_OFFERED)
    .map(({ id, title }) => ({ text: `@session:${id}`, label: title, detail: t("Session") }));
}

/** Takes the keys that are pressed while the box of a new session is not on the page yet. */
let standIn = null;

function continueIn(session, text) {
  const input = h("textarea.stand-in", { value: text, "aria-hidden": "true" });
  standIn = { session, input, sends: false };
  input.addEventListener("input", () => saveDraft(`draft.${session}`, input.value));
  input.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || isTouch) return;
    event.preventDefault();
    standIn.sends = true;
  });
  saveDraft(`draft.${session}`, text);
  document.body.appendChild(input).focus();
  go(sessionUrl(session));
}

const joined = (...texts) => texts.filter(Boolean).join("\n\n");

/** Writes to `session`, or to the one that `start` makes when it is first needed. */
export function composer({ session = null, start = null, folder, controls, signal }) {
  const draft = `draft.${session ?? "new"}`;
  const input = h("textarea", {
    rows: 1,
    "aria-label": t("Message"),
    value: draftOf(draft, ""),
  });
  const files = attachments(`files.${session ?? "new"}`, showState);
  const chooser = h("input", { type: "file", multiple: true, hidden: true });
  const stop = () => post(sessionPath(session, "/stop"));
  const stopButton = iconButton("stop", t("Stop"), stop);
  const sendButton = iconButton("send", t("Send"), () => send(false));
  const steersFirst = preference("enter") === "steer";
  let [busy, sending] = [false, false];

  function showState() {
    const hint = steersFirst
      ? t("Enter steers, Ctrl+Enter queues")
      : t("Enter queues, Ctrl+Enter steers");
    input.placeholder = busy && !isTouch ? hint : t("Ask anything. @ for files, / for commands");
    stopButton.hidden = !busy;
    sendButton.hidden = busy && !input.value.trim() && !files.all().length;
  }

  function write(text) {
    input.value = text;
    saveDraft(draft, text);
    showState();
  }

  function leaveFor(id) {
    const text = input.value;
    write("");
    continueIn(id, text);
  }

  async function send(otherWay) {
    await files.ready();
    const attached = files.all();
    const message = {
      text: input.value,
      files: attached.map(encoded),
      time_zone: timeZone(),
      steer: busy && steersFirst !== otherWay,
    };
    if (sending || !(message.text.trim() || message.files.length)) return;
    sending = true;
    write("");
    let id = session;
    // A reload would cut off a message whose session or files are still on their way.
    const keepUnsent = () => sending && saveDraft(draft, joined(message.text, input.value));
    addEventListener("pagehide", keepUnsent);
    try {
      id ??= await start();
      const sent = post(sessionPath(id, "/messages"), message);
      sending = !session || message.files.length > 0; // a long command must not block the next
      announce({ sent: Date.now() });
      const { open, ran, filesUnused } = await sent;
      const exported = ran && /^\/export(?:\s+(\w+))?$/.exec(message.text.trim().toLowerCase());
      if (exported) download(id, exported[1] ?? "zip");
      if (filesUnused) toast(t("This command takes no files, so they stay in the box."));
      else files.remove(...attached);
      if (signal.aborted) return;
      if (!session) files.moveTo(`files.${open ?? id}`);
      if (!session) leaveFor(open ?? id);
      else if (open) go(sessionUrl(open));
    } catch (error) {
      write(joined(message.text, signal.aborted ? draftOf(draft, "") : input.value));
      toast(error.message, "failure", linkFor(error.message));
      if (id && !session) await api("DELETE", sessionPath(id, "/unused")).catch(() => {});
    } finally {
      removeEventListener("pagehide", keepUnsent);
      sending = false;
    }
  }

  const offers = completion(input, {
    "@": async (text) => [
      ...(await get("/files", { folder: folder(), text })).map((path) => ({ text: `@${path}` })),
      ...otherSessions(session, text),
    ],
    "/": async (text) => {
      if (!session) return beginForCommands();
      const commands = await get(sessionPath(session, "/commands"));
      const matching = commands.filter(({ name }) => name.includes(text.toLowerCase()));
      matching.sort((a, b) => b.name.startsWith(text) - a.name.startsWith(text));
      return matching.map(({ name, hint, description }) => ({
        text: `/${name}`,
        hint,
        detail: t(description),
      }));
    },
  });

  /** Commands belong to an agent, so the session has to exist before they can be listed. */
  async function beginForCommands() {
    if (sending) return [];
    const id = await start();
    if (sending || signal.aborted) return [];
    files.moveTo(`files.${id}`);
    leaveFor(id);
    return [];
  }

  input.addEventListener("input", () => (saveDraft(draft, input.value), showState()));
  input.addEventListener("keydown", (event) => {
    if (event.isComposing) return;
    if (event.key !== "Enter" || event.shiftKey || isTouch) return;
    event.preventDefault();
    send(event.ctrlKey || event.metaKey);
  });
  chooser.addEventListener("change", () =>
    files.add([...chooser.files]).finally(() => (chooser.value = "")),
  );
  const takeFiles = (event) => {
    const given = [...(event.clipboardData ?? event.dataTransfer).files];
    if (!given.length) return;
    // A spreadsheet copies its cells both as text and as a picture.
    if (!event.clipboardData?.getData("text/plain")) event.preventDefault();
    files.add(given);
  };
  input.addEventListener("paste", takeFiles);
  addEventListener("drop", takeFiles, { signal });
  addEventListener("dragover", (event) => event.preventDefault(), { signal });
  subscribe("session/state", (state) => ((busy = state.status !== "idle"), showState()), signal);
  const stopOnEscape = ({ key, defaultPrevented, isComposing }) => {
    if (key !== "Escape" || !busy || defaultPrevented || isComposing) return;
    if (!document.querySelector("dialog[open], .popover, [type=search]:focus")) stop();
  };
  addEventListener("keydown", stopOnEscape, { signal });
  const takeBack = (message) => {
    if (!message) return;
    write(joined(message.text, input.value));
    files.keep(message.files);
  };
  subscribe("draft", takeBack, signal);
  // Emptied, or the next box of this session would take them again.
  subscribe("session/refused", (drafts) => drafts.splice(0).reverse().forEach(takeBack), signal);
  showState();
  // The caller puts the box on the page in this same task.
  queueMicrotask(() => {
    const typedAhead = standIn?.session === session && standIn;
    if (typedAhead) input.focus();
    standIn?.input.remove();
    standIn = null;
    if (typedAhead && typedAhead.sends) send(false);
    else if (session) input.dispatchEvent(new Event("input"));
  });

  stopButton.classList.add("stop");
  sendButton.classList.add("send");
  const attach = iconButton("clip", t("Attach files"), () => chooser.click());
  return h(
    ".composer",
    offers,
    files.element,
    input,
    h(".composer-bar", attach, chooser, controls, stopButton, sendButton),
  );
}
