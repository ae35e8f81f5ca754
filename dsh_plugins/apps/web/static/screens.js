// The two screens that are made of slots: a session with its tabs, and the settings.

import { fill, h, icon, iconButton, onChange, refill } from "./dom.js";
import { tabValue } from "./drafts.js";
import { baseName } from "./format.js";
import { modeName, t } from "./language.js";
import { sessionMenu } from "./list_actions.js";
import { menu } from "./overlays.js";
import { chip } from "./pickers.js";
import { sessionUrl } from "./router.js";
import { subscribe, topics } from "./server.js";
import { openPane, outlet, partsOf } from "./slots.js";

function tabs({ slot, into, given, chosen, address, signal }) {
  const element = h("nav.tabs");
  const show = outlet(into, given, signal);
  const draw = () => {
    const parts = partsOf(slot);
    const current = parts.find((part) => part.id === chosen()) ?? parts[0];
    const link = (part) =>
      h(
        "a",
        { href: address(part.id), "aria-current": part === current && "page", "data-key": part.id },
        t(part.title),
      );
    refill(element, parts.map(link));
    element
      .querySelector("[aria-current]")
      ?.scrollIntoView({ block: "nearest", inline: "nearest" });
    show(current);
  };
  for (const topic of ["parts", "route"]) subscribe(topic, draw, signal);
  return element;
}

/** Buttons that open a part beside the tabs. The browser tab remembers which one is open. */
function panes({ into, session, signal }) {
  const element = h(".pane-buttons");
  const show = outlet(into, { session }, signal);
  const draw = () => {
    const parts = partsOf("pane");
    const current = parts.find((part) => part.id === tabValue("pane"));
    const toggle = (part) =>
      Object.assign(
        iconButton(part.icon, t(part.title), () => openPane(part === current ? null : part.id)),
        { ariaPressed: part === current },
      );
    refill(element, parts.map(toggle));
    into.hidden = !current;
    show(current);
  };
  for (const topic of ["parts", "pane"]) subscribe(topic, draw, signal);
  return element;
}

function worktreeChip(session, worktree) {
  const actions = () => import("./worktree.js");
  const merge = async () => (await actions()).mergeWorktree(session, worktree);
  const discard = async () => (await actions()).discardWorktree(session);
  return chip("branch", t("Worktree"), worktree.branch, (anchor) =>
    menu(anchor, [
      worktree.path,
      worktree.target && { label: t("Merge into {target}", worktree), icon: "check", run: merge },
      { label: t("Discard"), icon: "trash", danger: true, run: discard },
    ]),
  );
}

export function sessionScreen({ bar, view, id, signal }) {
  const title = h(".bar-title");
  const more = iconButton("more", t("Session actions"), () =>
    sessionMenu(more, topics["session/state"]),
  );
  const address = (tab) => sessionUrl(id, tab);
  const [main, pane, place] = [h(".tab-view"), h("aside.pane", { hidden: true }), h(".place")];
  fill(view, h(".beside", main, pane));
  fill(
    bar,
    title,
    place,
    tabs({
      slot: "tab",
      into: main,
      given: { session: id },
      chosen: () => topics.route.tab,
      address,
      signal,
    }),
    panes({ into: pane, session: id, signal }),
    more,
  );
  const showWorktree = onChange((worktree) =>
    refill(place, worktree && worktreeChip(id, worktree)),
  );
  // On a narrow screen a pane covers the tab, so choosing a tab closes it.
  const uncover = ({ target }) => target.closest(".tabs a") && !main.offsetWidth && openPane(null);
  bar.addEventListener("click", uncover);
  const draw = onChange((text, cwd, parent, status, mode, origin) => {
    document.title = `${status === "waiting" ? "● " : ""}${text} · dsh`;
    fill(
      title,
      parent &&
        h(
          "a.icon-button",
          { href: sessionUrl(parent), title: t("Open the parent session") },
          icon("fork"),
        ),
      h("h1.clip", text),
      origin && h("span.badge", origin === "fork" ? t("Fork") : t("Subagent")),
      h("span.muted.clip.folder", { title: cwd }, baseName(cwd)),
      mode && h("span.badge.wide-only", { title: t("Mode") }, modeName(mode)),
      status === "waiting" && h("a.badge.warn.wide-only", { href: sessionUrl(id) }, t("Needs you")),
    );
  });
  const showState = ({ title, cwd, parent, status, mode, origin, worktree }) => {
    draw(title || t("New session"), worktree?.workspace ?? cwd, parent, status, mode, origin);
    showWorktree(worktree);
  };
  subscribe("session/state", showState, signal);
}

export function settingsScreen({ bar, view, signal }) {
  const into = h(".settings");
  const address = (section) => `/settings/${encodeURIComponent(section)}`;
  document.title = `${t("Settings")} · dsh`;
  fill(view, h(".scroller", into));
  fill(
    bar,
    h(".bar-title", h("h1", t("Settings"))),
    tabs({ slot: "settings", into, given: {}, chosen: () => topics.route.id, address, signal }),
  );
}
