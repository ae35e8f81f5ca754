// Tells the user of a session that needs them or has finished, unless they are looking at it.

import { h, icon } from "./dom.js";
import { t } from "./language.js";
import { go, sessionUrl } from "./router.js";
import { topics } from "./server.js";

function notify({ id, title, status }) {
  if (globalThis.Notification?.permission !== "granted") return;
  const body = status === "waiting" ? t("Needs you") : t("Finished");
  try {
    // With one tag for a session, several open tabs show one notification.
    const shown = new Notification(title || "dsh", { body, tag: id, icon: "/static/icon.svg" });
    shown.onclick = () => (window.focus(), go(sessionUrl(id)), shown.close());
  } catch (error) {
    if (!(error instanceof TypeError)) throw error; // phones let only installed apps notify
  }
}

export default function (_, { subscribe }) {
  let before = null;
  const waiting = h("a.menu-item.waiting", { hidden: true });
  subscribe("sessions", ({ sessions }) => {
    for (const session of sessions) {
      const was = before ? (before.get(session.id) ?? "idle") : session.status;
      const isInSight = document.hasFocus() && topics.route.id === session.id;
      if (was !== session.status && session.status !== "running" && !isInSight) notify(session);
    }
    before = new Map(sessions.map(({ id, status }) => [id, status]));
    const needing = sessions.filter(({ status }) => status === "waiting");
    waiting.hidden = !needing.length;
    waiting.replaceChildren(icon("bell"), t("Waiting for you: {n}", { n: needing.length }));
    if (needing.length) waiting.setAttribute("href", sessionUrl(needing.at(-1).id));
    document.querySelector(".frame").classList.toggle("needed", needing.length > 0);
  });
  const ask = async () => (offer.hidden = (await Notification.requestPermission()) !== "default");
  const hidden = globalThis.Notification?.permission !== "default";
  const offer = h(
    "button.menu-item",
    { hidden, onclick: ask },
    icon("bell"),
    t("Turn on notifications"),
  );
  document.querySelector(".sidebar footer").prepend(waiting, offer);
  return () => [waiting, offer].forEach((element) => element.remove());
}
