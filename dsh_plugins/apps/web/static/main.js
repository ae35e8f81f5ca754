// The frame of the page: the sidebar, and the screen that the address names.

import { linkFor } from "./advice.js";
import { empty, fill, h, iconButton } from "./dom.js";
import { setTabValue, tabValue } from "./drafts.js";
import { homeScreen } from "./home.js";
import { language, prefer, preference, serverMessage, t } from "./language.js";
import { toast } from "./overlays.js";
import { go, startRouter } from "./router.js";
import { sessionScreen, settingsScreen } from "./screens.js";
import { connect, subscribe, watch } from "./server.js";
import { sidebar } from "./sidebar.js";
import { startSlots } from "./slots.js";

const narrow = matchMedia("(max-width: 760px)");
const header = h("header.bar");
const view = h(".view");
const banner = h(".banner", { role: "status", hidden: true });
const frame = h(
  ".frame",
  sidebar(),
  h(".scrim", { onclick: toggleSidebar }),
  h("main", header, banner, view),
);

function showSidebar(open = !narrow.matches && preference("sidebar", true)) {
  frame.classList.toggle("with-sidebar", open);
}

function toggleSidebar() {
  const open = !frame.classList.contains("with-sidebar");
  if (!narrow.matches) prefer("sidebar", open);
  showSidebar(open);
}

let shown, life;

function showScreen({ screen, id }) {
  showSidebar();
  const name = screen === "session" ? `session/${id}` : screen;
  if (name === shown) return;
  shown = name;
  life?.abort();
  life = new AbortController();
  watch(screen === "session" ? id : null);
  const bar = h(".bar-content");
  fill(header, iconButton("sidebar", t("Sidebar"), toggleSidebar), bar);
  fill(view);
  document.title = "dsh";
  const draw = { session: sessionScreen, settings: settingsScreen }[screen] ?? homeScreen;
  draw({ bar, view, id, signal: life.signal });
}

function showConnection(state) {
  banner.hidden = state === "open";
  banner.textContent =
    state === "lost"
      ? t("Reconnecting to dsh…")
      : t("Open the link that dsh web printed in your terminal.");
}

function showNotices(notices) {
  const seen = tabValue("notices", []);
  const ids = notices.map(({ id }) => id);
  setTabValue("notices", ids);
  for (const { id, text } of notices)
    if (!seen.includes(id)) toast(serverMessage(text), "", linkFor(text));
}

function onShortcut(event) {
  if (!(event.ctrlKey || event.metaKey)) return;
  if (event.key === "k") {
    showSidebar(true);
    frame.querySelector(".sidebar input").focus();
  } else if (event.shiftKey && event.key.toLowerCase() === "o") go("/");
  else return;
  event.preventDefault();
}

document.documentElement.lang = language;
document.documentElement.dataset.theme = preference("theme", "system");
document.body.append(frame);
addEventListener("keydown", onShortcut);
// Any action that the server refuses ends up here, so handlers need no catch of their own.
addEventListener("unhandledrejection", (event) => {
  toast(event.reason.message, "failure", linkFor(event.reason.message));
  if (event.reason.code) event.preventDefault(); // a refusal is not an error of the script
});
narrow.addEventListener("change", () => showSidebar());
subscribe("route", showScreen);
subscribe("connection", showConnection);
subscribe("notices", showNotices);
subscribe("failures", ({ "session/items": missing, ...others }) => {
  if (missing) fill(view, empty("alert", t("This session cannot be opened"), missing));
  else for (const text of new Set(Object.values(others))) toast(serverMessage(text), "failure");
});
startSlots();
startRouter();
connect();
