// Plugins and MCP servers: what each brings, and adding, updating, signing in and removing.

import { facts, h, refill, searchInput } from "../dom.js";
import { t } from "../language.js";
import { askText, confirmDanger, dialog, field, toast } from "../overlays.js";
import { get, post } from "../server.js";
import { additions } from "./plugins.js";
import { headingWithAdd, list, menuButton, named } from "./widgets.js";

const SIGN_IN_POLL_MS = 1000;
const OFFERED = 30;
const UNCONFINED = t("It runs on your computer with your rights, outside the sandbox.");

function entry({ name, badges = [], about, known, problem = "", actions }) {
  return h(
    ".setting.extension",
    { "data-extension": name },
    named(name, badges, h("small", about), facts(known), h("p.problem", problem)),
    menuButton(t("Actions for {name}", { name }), actions),
  );
}

/** The facts about what several rows or servers add between them. */
function together(sources, adds) {
  const all = (key) => sources.flatMap((source) => adds[source]?.[key] ?? []);
  const tokens = all("tokens").reduce((sum, each) => sum + each, 0);
  return additions({ tools: all("tools"), onDemand: all("onDemand"), tokens });
}

const removal = (name, submit) => ({
  label: t("Remove"),
  icon: "trash",
  danger: true,
  run: () => confirmDanger(t("Remove {name}?", { name }), t("Remove"), submit),
});

const section = (title, label, add, rows) => [
  headingWithAdd(title, label, add),
  rows.length ? list(rows) : h("p.muted", t("None yet")),
];

function pythonPlugins({ packages, adds, act }) {
  const change = (action, name) => act("packages", { action, name }).then(toast);
  const add = () =>
    askText({
      title: t("Add a plugin"),
      note: `${t("Give a package's name, a folder or a git URL.")} ${UNCONFINED}`,
      action: t("Add"),
      submit: (name) => change("add", name),
    });
  const row = ({ name, version, summary, rows }) => {
    const update = () =>
      dialog({
        title: t("Update {name}?", { name }),
        content: h("p.muted", t("The new version runs once dsh web starts again.")),
        action: t("Update"),
        submit: () => change("update", name),
      });
    return entry({
      name,
      badges: [h("span.badge", version)],
      about: summary,
      known: together(rows, adds),
      actions: [
        { label: t("Update"), icon: "download", run: update },
        removal(name, () => change("remove", name)),
      ],
    });
  };
  return section(t("Plugins"), t("Add a plugin"), add, packages.map(row));
}

function mcpServers({ servers, adds, act }) {
  const change = (action, name) => act("server", { action, name });
  const edit = (server) => {
    const name = h("input", { required: true, value: server?.name, readonly: Boolean(server) });
    const target = h("input.mono", {
      required: true,
      spellcheck: "false",
      placeholder: "https://…/mcp",
    });
    const values = h("textarea.mono", { rows: 2, spellcheck: "false" });
    const content = [
      server &&
        h(
          "p.muted",
          t("Its current entry may hold a key, so it is not shown. This replaces all of it."),
        ),
      field(t("Name"), name),
      field(
        t("Address or command"),
        target,
        t("A command runs with your rights, outside the sandbox."),
      ),
      field(
        t("Headers or variables"),
        values,
        t("One per line: NAME: VALUE for an address, NAME=VALUE for a command."),
      ),
    ];
    const submit = async () => {
      const typed = { name: name.value, target: target.value, values: values.value };
      await post("/extensions/servers", { ...typed, replace: Boolean(server) });
      await change("check", name.value.trim());
    };
    dialog({ title: server?.name ?? t("Add a server"), content, action: t("Save"), submit });
  };
  const signIn = async (name) => {
    const href = await change("login", name);
    if (!href) return;
    const attributes = { href, target: "_blank", rel: "noopener noreferrer" };
    const link = h(
      "a.button.primary",
      attributes,
      t("Continue at {host}", { host: new URL(href).host }),
    );
    link.addEventListener("click", () => link.closest("dialog").close());
    const note = h("p.muted", t("Use a browser on the computer that dsh runs on."));
    dialog({ title: t("Sign in to {name}", { name }), content: [note, link] });
  };
  const row = (server) => {
    const { name, target, origin, remote, removable, signingIn, problem } = server;
    const check = async () => {
      const n = await change("check", name);
      if (n !== null) toast(t("Connected. Tools: {n}", { n }));
    };
    const unchecked = [t("Tools"), t("Check the connection to see its tools.")];
    const brought = adds[`mcp:${name}`];
    return entry({
      name,
      badges: [
        server.signed_in && h("span.badge.good", t("Signed in")),
        signingIn && h("span.badge.warn", t("Waiting for the sign-in")),
      ],
      about: target,
      known: [...(brought ? additions(brought) : [unchecked]), !removable && [t("Set in"), origin]],
      problem: problem?.includes("dsh mcp login")
        ? t("This server needs you to sign in.")
        : problem,
      actions: [
        { label: t("Check the connection"), icon: "check", run: check },
        remote &&
          !server.signed_in && { label: t("Sign in"), icon: "link", run: () => signIn(name) },
        server.signed_in && {
          label: t("Sign out"),
          icon: "close",
          run: () => change("logout", name),
        },
        removable && { label: t("Edit"), icon: "edit", run: () => edit(server) },
        removable && removal(name, () => change("remove", name)),
      ],
    });
  };
  return section(t("MCP servers"), t("Add a server"), () => edit(null), servers.map(row));
}

function marketplacePlugins({ marketplaces, installed, servers, adds, act }) {
  const review = async (id) => {
    const plugin = await post("/extensions/plugins", { action: "fetch", id });
    if (installed.some((own) => own.id === id && own.commit === plugin.commit))
      return toast(t("{name} is up to date.", { name: id }));
    const options = h("textarea.mono", { rows: 1, spellcheck: "false" });
    const content = [
      h("p", plugin.description),
      facts([
        [t("Brings"), plugin.contents],
        [t("Version"), `${plugin.version} ${plugin.commit.slice(0, 12)}`],
      ]),
      plugin.runs.length &&
        h(".field", h("span", UNCONFINED), h("pre.code.box", plugin.runs.join("\n"))),
      plugin.changes.length && h("pre.code.box", plugin.changes.join("\n")),
      plugin.problems.map((sentence) => h("small", sentence)),
      field(t("Its own settings, if it has any"), options, t("One per line: NAME=VALUE.")),
    ];
    const submit = () =>
      act("plugins", { action: "install", id, commit: plugin.commit, options: options.value });
    await dialog({ title: id, content, action: t("Install"), submit });
  };
  const browse = ({ name, plugins }) => {
    const search = searchInput(t("Search plugins"));
    const offers = h(".box.folders");
    const offer = ([plugin, description]) =>
      h(
        "button.menu-item",
        { type: "button", onclick: () => review(`${plugin}@${name}`) },
        h("span.grow", plugin, h("small.excerpt", description)),
      );
    const draw = () => {
      const matches = Object.entries(plugins).filter((pair) =>
        pair.join(" ").toLowerCase().includes(search.value.toLowerCase()),
      );
      const rest = matches.length - OFFERED;
      refill(
        offers,
        matches.slice(0, OFFERED).map(offer),
        rest > 0 && h("small", t("and {n} more", { n: rest })),
      );
    };
    search.addEventListener("input", (event) => (event.stopPropagation(), draw()));
    draw();
    dialog({ title: name, content: [search, offers] });
  };
  const addSource = (name) => act("marketplaces", { action: "add", name });
  const add = () =>
    askText({
      title: t("Add a marketplace"),
      note: t("Give OWNER/REPO, a git URL or a folder."),
      action: t("Add"),
      submit: addSource,
    });
  const sourceRow = (source) =>
    entry({
      name: source.name,
      badges: [h("span.badge", t("Marketplace"))],
      about: source.source,
      known: [[t("Plugins"), String(Object.keys(source.plugins).length)]],
      actions: [
        { label: t("Browse"), icon: "search", run: () => browse(source) },
        { label: t("Update"), icon: "download", run: () => addSource(source.source) },
        removal(source.name, () => act("marketplaces", { action: "remove", name: source.name })),
      ],
    });
  const sourcesOf = (id) => [
    `plugin:${id.split("@")[0]}`,
    ...(servers ?? []).filter(({ origin }) => origin === id).map(({ name }) => `mcp:${name}`),
  ];
  const pluginRow = ({ id, version, description, contents, problems }) =>
    entry({
      name: id,
      badges: [version && h("span.badge", version)],
      about: description,
      known: [[t("Brings"), contents], ...together(sourcesOf(id), adds)],
      problem: problems.join("\n"),
      actions: [
        { label: t("Update"), icon: "download", run: () => review(id) },
        removal(id, () => act("plugins", { action: "remove", id })),
      ],
    });
  const rows = [...marketplaces.map(sourceRow), ...installed.map(pluginRow)];
  return section(t("Plugins for Claude Code and Codex"), t("Add a marketplace"), add, rows);
}

export default async function (element, { signal }) {
  let adds = {};
  const act = (kind, body) => post(`/extensions/${kind}`, body).finally(load);

  function draw(state) {
    const given = { ...state, adds, act };
    refill(
      element,
      pythonPlugins(given),
      state.servers && mcpServers(given),
      state.marketplaces && marketplacePlugins(given),
    );
  }

  let timer;
  async function awaitSignIn(name) {
    const { servers } = await get("/extensions");
    if (signal.aborted) return;
    const server = servers.find((each) => each.name === name);
    if (server?.signingIn) timer = setTimeout(awaitSignIn, SIGN_IN_POLL_MS, name);
    else await (server?.signed_in ? act("server", { action: "check", name }) : load());
  }

  async function load() {
    const state = await get("/extensions");
    draw(state);
    clearTimeout(timer);
    const waiting = state.servers?.find((server) => server.signingIn);
    if (waiting) return void awaitSignIn(waiting.name);
    if (!state.packages.length && !state.servers?.length && !state.installed.length) return;
    adds = await get("/contributions", { fresh: "yes" });
    draw(state);
  }
  await load();
}
