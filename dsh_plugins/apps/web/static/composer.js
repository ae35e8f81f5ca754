// The box that a message is written in.

import { attachments, encoded } from "./attachments.js";
import { completion } from "./completion.js";
import { h, iconButton } from "./dom.js";
import { prefer, preference, t } from "./language.js";
import { toast } from "./overlays.js";
import { go, sessionUrl } from "./router.js";
import { download, get, post, sessionPath, subscribe, topics } from "./server.js";

const isTouch = matchMedia("(pointer: coarse)").matches;
const SESSIONS_OFFERED = 5;

function otherSessions(own, text) {
  const wanted = text.toLowerCase().replace(/^session:/, "");
  return (topics.sessions?.sessions ?? [])
    .filter(({ id, title }) => id !== own && title.toLowerCase().includes(wanted))
    .slice(0, SESSIONS_OFFERED)
    .map(({ id, title }) => ({ text: `@session:${id}`, label: title, detail: t("Session") }));
}

/** Writes to `session`, or to the one that `start` makes when it is first needed. */
export function composer({ session = null, start = null, folder, controls, signal }) {
  const draft = `draft.${session ?? "new"}`;
  const input = h("textarea", {
    rows: 1,
    "aria-label": t("Message"),
    value: preference(draft, ""),
  });
  const files = attachments(draft, showState);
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
    prefer(draft, text || null);
    showState();
  }

  async function send(otherWay) {
    const attached = files.all();
    const message = {
      text: input.value,
      files: attached.map(encoded),
      steer: busy && steersFirst !== otherWay,
    };
    if (sending || !(message.text.trim() || message.files.length)) return;
    sending = true;
    write("");
    try {
      const id = session ?? (await start());
      const sent = post(sessionPath(id, "/messages"), message);
      sending = !session || message.files.length > 0; // a command may take long, and must not block the next
      const { open, ran } = await sent;
      const exported = ran && /^\/export(?:\s+(\w+))?$/.exec(message.text.trim().toLowerCase());
      if (exported) download(id, exported[1] ?? "zip");
      files.remove(...attached);
      if (!signal.aborted && (open || !session)) go(sessionUrl(open ?? id));
    } catch (error) {
      write(message.text + input.value);
      toast(error.message, "failure");
    } finally {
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
    if (sending || files.all().length) return [];
    sending = true;
    const id = await start().finally(() => (sending = false));
    prefer(`draft.${id}`, input.value);
    write("");
    go(sessionUrl(id));
    return [];
  }

  input.addEventListener("input", () => (prefer(draft, input.value || null), showState()));
  input.addEventListener("keydown", (event) => {
    if (event.isComposing) return;
    if (event.key === "Escape" && busy) stop();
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
    event.preventDefault();
    files.add(given);
  };
  input.addEventListener("paste", takeFiles);
  addEventListener("drop", takeFiles, { signal });
  addEventListener("dragover", (event) => event.preventDefault(), { signal });
  subscribe("session/state", (state) => ((busy = state.status !== "idle"), showState()), signal);
  subscribe(
    "draft",
    (text) => text && write([text, input.value].filter(Boolean).join("\n\n")),
    signal,
  );
  showState();
  if (session) input.dispatchEvent(new Event("input"));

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
