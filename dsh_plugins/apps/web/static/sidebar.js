// Workspaces and their sessions.

import {
  button,
  debounce,
  fill,
  h,
  icon,
  iconButton,
  onChange,
  refill,
  searchInput,
} from "./dom.js";
import { ago } from "./format.js";
import { prefer, preference, t } from "./language.js";
import { addWorkspace, sessionMenu, workspaceMenu } from "./list_actions.js";
import { menu } from "./overlays.js";
import { movable } from "./reorder.js";
import { homeUrl, sessionUrl } from "./router.js";
import { announce, get, post, subscribe, topics } from "./server.js";

const FIRST_FEW = 12;
const FIRST_HITS = 20;

function marker({ status, updated, unseen }) {
  if (status === "running") return h("span.spinner", { role: "img", "aria-label": t("Working") });
  if (status === "waiting") return h("span.badge.warn", t("Needs you"));
  return unseen
    ? h("span.dot", { role: "img", "aria-label": t("Finished") })
    : h("small", ago(updated));
}

const origin = (name, label) =>
  h("span.origin", { title: label, role: "img", "aria-label": label }, icon(name));

function sessionRow(session, mover) {
  const { id, title, excerpt, seq, fork, branch } = session;
  const more = iconButton("more", t("Session actions"), () =>
    sessionMenu(more, session, mover?.entries),
  );
  more.dataset.key += id;
  const link = h(
    "a",
    {
      href: sessionUrl(id) + (seq == null ? "" : `?event=${seq}`),
      "aria-current": topics.route?.id === id && "page",
      "data-key": id,
      title: `${title}\n${session.cwd}`,
    },
    fork && origin("fork", t("Fork")),
    branch && origin("branch", branch),
    h("span.grow", h(".clip", title || t("New session")), excerpt && h("small.excerpt", excerpt)),
    marker(session),
  );
  return h(".session-row", mover?.attributes ?? {}, link, more);
}

/** The user's newest order, until the server reports it. Its earlier reports would undo a move. */
let unconfirmed;
let saving = Promise.resolve();

/** The latest first. In the user's own order, those that have no place yet come before the rest. */
function inOrder() {
  const { sessions, order, ownOrder } = topics.sessions;
  if (ownOrder && unconfirmed?.join() === order.join()) unconfirmed = undefined;
  const place = ({ id }) => (unconfirmed ?? order).indexOf(id);
  return ownOrder || unconfirmed ? sessions.toSorted((a, b) => place(a) - place(b)) : sessions;
}

/** The sessions of one group change places among themselves. */
async function saveOrder(ids) {
  const left = [...ids];
  const order = inOrder().map(({ id }) => (ids.includes(id) ? left.shift() : id));
  unconfirmed = order;
  announce({ sessions: topics.sessions });
  const saved = saving.then(() => post("/order/sessions", { order, own: true }));
  saving = saved.catch(() => (unconfirmed = undefined));
  await saved;
}

function viewMenu(anchor, redraw) {
  const choice = (label, name, value) => ({
    label,
    checked: preference(name, false) === value,
    run: () => (prefer(name, value), redraw()),
  });
  const order = (label, own) => ({
    label,
    checked: topics.sessions.ownOrder === own,
    run: () => ((unconfirmed = undefined), post("/order/sessions", { own })),
  });
  menu(anchor, [
    t("Grouping"),
    choice(t("Group by workspace"), "flatList", false),
    choice(t("Show as one list"), "flatList", true),
    t("Order"),
    order(t("Latest first"), false),
    order(t("As you drag them"), true),
  ]);
}

function resizer(element) {
  const resize = (width) => {
    element.style.width = `${Math.min(480, Math.max(200, width))}px`;
    prefer("sidebarWidth", width);
  };
  resize(preference("sidebarWidth", 264));
  return h(".resizer", {
    onpointerdown: (event) => event.target.setPointerCapture(event.pointerId),
    onpointermove: (event) =>
      event.target.hasPointerCapture(event.pointerId) && resize(event.clientX),
  });
}

export function sidebar() {
  const list = h(".session-list");
  const search = searchInput(t("Search sessions"));
  const [expanded, busy, unseen] = [new Set(), new Set(), new Set()];

  const expander = (key, label) =>
    h(
      "button.button.quiet",
      { "data-key": key, onclick: () => (expanded.delete(key) || expanded.add(key), update()) },
      label,
    );

  const group = (workspace, sessions, mover) => {
    const ids = sessions.map(({ id }) => id);
    const more =
      workspace.path &&
      iconButton("more", t("Workspace actions"), () =>
        workspaceMenu(more, workspace, mover?.entries),
      );
    if (more) more.dataset.key += workspace.path;
    const add =
      workspace.path &&
      h(
        "a.icon-button",
        { href: homeUrl(workspace.path), title: t("New session here") },
        icon("plus"),
      );
    const all = expanded.has(workspace.path);
    return h(
      "section",
      h(
        ".workspace-row",
        mover?.attributes ?? {},
        icon("folder"),
        h("h2.clip.grow", { title: workspace.path }, workspace.name),
        more,
        add,
      ),
      sessions
        .filter((session, index) => all || index < FIRST_FEW || session.status !== "idle")
        .map((session) => sessionRow(session, movable(session.id, ids, saveOrder))),
      !sessions.length && h("small.none", t("No sessions yet")),
      sessions.length > FIRST_FEW &&
        expander(workspace.path, all ? t("Show less") : t("Show more")),
    );
  };

  const draw = onChange((workspaces, sessions, found, isFlat) => {
    if (found)
      return refill(
        list,
        found.sessions.map((session) => sessionRow(session)),
        found.more && button(t("Show more"), () => ((limit *= 3), find()), "quiet"),
        !found.sessions.length && h("small.none", t("Nothing found")),
      );
    const archived = sessions.filter((session) => session.archived);
    const current = sessions.filter((session) => !session.archived);
    const within = ({ path }) => current.filter(({ cwd }) => cwd === path);
    const others = current.filter(({ cwd }) => !workspaces.some(({ path }) => path === cwd));
    const paths = workspaces.filter(({ launch }) => !launch).map(({ path }) => path);
    const mover = ({ path, launch }) =>
      launch ? null : movable(path, paths, (order) => post("/order/workspaces", { order }));
    refill(
      list,
      isFlat
        ? group({ path: "", name: t("All sessions") }, current)
        : [
            ...workspaces.map((workspace) => group(workspace, within(workspace), mover(workspace))),
            others.length > 0 && group({ path: "", name: t("Other folders") }, others),
          ],
      archived.length &&
        h(
          "section",
          expander("archive", t("Archived")),
          expanded.has("archive") && archived.map((session) => sessionRow(session)),
        ),
    );
  });

  let found;
  let limit = FIRST_HITS;
  function update() {
    if (!topics.sessions) return;
    for (const { id, status } of topics.sessions.sessions) {
      if (status !== "idle") busy.add(id);
      else if (busy.delete(id)) unseen.add(id);
    }
    unseen.delete(topics.route.id);
    // Rounded, so that a session at work does not redraw the list under the pointer.
    const shown = (session) => ({
      ...session,
      updated: session.updated - (session.updated % 30_000),
      unseen: unseen.has(session.id),
    });
    const minute = Math.floor(Date.now() / 60_000);
    draw(
      topics.sessions.workspaces,
      inOrder().map(shown),
      found,
      preference("flatList", false),
      topics.route.id,
      [...expanded],
      minute,
    );
  }

  const find = async () => {
    const text = search.value.trim();
    const hits = text ? await get("/search", { text, limit }) : undefined;
    if (text !== search.value.trim()) return;
    found = hits;
    update();
  };
  search.addEventListener(
    "input",
    debounce(() => ((limit = FIRST_HITS), find()), 150),
  );
  const findAgain = onChange(() => found && find());
  const outline = ({ title, status }) => [title, status];
  subscribe("sessions", ({ sessions, edits }) => findAgain(edits, sessions.map(outline)));
  for (const topic of ["sessions", "route"]) subscribe(topic, update);
  setInterval(update, 30_000);

  const view = h(
    "button.menu-item",
    { onclick: () => viewMenu(view, update) },
    icon("list"),
    t("Arrange"),
  );
  const element = h("aside.sidebar");
  return fill(
    element,
    h("a.brand", { href: "/" }, h("img", { src: "/static/icon.svg", alt: "" }), "dsh"),
    h("a.button", { href: "/" }, icon("plus"), t("New session")),
    h("label.search", icon("search"), search),
    list,
    h(
      "footer",
      view,
      h("button.menu-item", { onclick: addWorkspace }, icon("folder"), t("Add a workspace")),
      h("a.menu-item", { href: "/settings" }, icon("settings"), t("Settings")),
    ),
    resizer(element),
  );
}
