// The start of a new session, and of the first run.

import { composer } from "./composer.js";
import { button, fill, h, icon, onChange, refill } from "./dom.js";
import { setTabValue, tabValue } from "./drafts.js";
import { baseName } from "./format.js";
import { modeName, preference, t } from "./language.js";
import { addWorkspace } from "./list_actions.js";
import { dialog, field, menu } from "./overlays.js";
import { chip, pickers } from "./pickers.js";
import { go, homeUrl, sessionUrl } from "./router.js";
import { get, post, subscribe, topics } from "./server.js";

async function runDemo() {
  go(sessionUrl((await post("/demo")).id));
}

function firstRun({ name, provider, others }) {
  const input = h("input", {
    type: "password",
    required: true,
    autocomplete: "off",
    placeholder: "sk-…",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    return post("/keys", { name, value: input.value });
  };
  return h(
    ".welcome",
    h("img", { src: "/static/icon.svg", alt: "" }),
    h("h1", t("Welcome to dsh")),
    h(
      "p.muted",
      t("A coding agent that works in your folders, inside a sandbox, and shows every step."),
    ),
    h(
      "form.box.stack",
      { onsubmit },
      field(
        t("{provider} API key", { provider }),
        input,
        t("Kept on this computer, out of the agent's reach."),
      ),
      h("button.button.primary", t("Save and start")),
      others.map((model) =>
        button(t("Use {model}", { model }), () => post("/default-model", { model })),
      ),
      h("a", { href: "/settings/models" }, t("Use another provider")),
    ),
    topics.setup.demo && [
      h("p.muted", t("No key yet? Watch a scripted model fix a failing test.")),
      button([icon("play"), t("Run the demo")], runDemo),
    ],
  );
}

/** Says that a project's own files are not in use, and lets the user read and trust them. */
async function trustNotice(element, folder) {
  const files = await get("/trust", { folder });
  const review = () =>
    dialog({
      title: t("Trust this project's files?"),
      content: [
        h("p.muted", t("They can run commands on your computer, outside the sandbox.")),
        files.map((file) =>
          h(
            ".field",
            h("span", [file.name, ...file.scripts].join(", ")),
            h("pre.code.box", file.content),
          ),
        ),
      ],
      action: t("Trust"),
      submit: async () => {
        await post("/trust", { folder, digests: files.map((file) => file.digest) });
        await trustNotice(element, folder);
      },
    });
  const text = t("Not in use until you trust them: {files}", {
    files: files.map((file) => file.name).join(", "),
  });
  fill(
    element,
    files.length &&
      h(".strip.row", icon("shield"), h("span.grow", text), button(t("Review"), review, "quiet")),
  );
}

function newSession(signal) {
  const choices = { permission: preference("permission"), ...tabValue("choices", {}) };
  if (!Object.hasOwn(topics.setup.modes, choices.mode)) delete choices.mode;
  const [controls, place, notice] = [h(".pickers"), h(".place"), h("div")];
  const aboutWorktree = h(
    "small.muted",
    t(
      "A worktree starts from your last commit, with your .env files and submodules. The agent installs dependencies anew.",
    ),
  );
  const folder = () => topics.route.query.folder ?? topics.setup.cwd;
  const choose = (change) => {
    Object.assign(choices, change);
    setTabValue("choices", { ...tabValue("choices", {}), ...change });
    draw();
  };
  const checkTrust = onChange((path) => trustNotice(notice, path));

  const draw = () => {
    const { model, effort, permission, mode, modes, worktree } = topics.setup;
    const chosen = Object.fromEntries(Object.entries(choices).filter(([, value]) => value != null));
    const state = { model, effort, permission, mode, worktree, ...chosen };
    const workspaces = topics.sessions?.workspaces ?? [];
    const workspace = ({ path, name }) => ({
      label: name,
      hint: path,
      checked: path === folder(),
      run: () => go(homeUrl(path), { replace: true }),
    });
    const modeEntry = ([name, hint]) => ({
      label: modeName(name),
      hint: t(hint),
      checked: name === state.mode,
      run: () => choose({ mode: name }),
    });
    const name = workspaces.find(({ path }) => path === folder())?.name ?? baseName(folder());
    refill(
      place,
      chip("folder", t("Workspace"), name, (anchor) =>
        menu(anchor, [
          ...workspaces.map(workspace),
          { label: t("Add a workspace"), icon: "plus", run: addWorkspace },
        ]),
      ),
      state.mode &&
        chip("spark", t("Mode"), modeName(state.mode), (anchor) =>
          menu(anchor, Object.entries(modes).map(modeEntry)),
        ),
      worktree !== null &&
        h(
          "button.chip",
          {
            "aria-pressed": String(state.worktree),
            "data-key": "worktree",
            title: t("Work on a branch and in a folder of its own, until you merge it"),
            onclick: () => choose({ worktree: !state.worktree }),
          },
          icon("branch"),
          t("Worktree"),
        ),
    );
    refill(controls, pickers(state, choose));
    aboutWorktree.hidden = !state.worktree;
    checkTrust(folder());
  };
  const update = onChange(draw);
  for (const topic of ["setup", "sessions", "route"]) {
    subscribe(topic, () => update(topics.setup, topics.sessions?.workspaces, folder()), signal);
  }

  // Typing a command and sending it may both ask for the session, and must get the same one.
  let starting;
  const start = () =>
    (starting ??= post("/sessions", { cwd: folder(), ...choices })
      .then(({ id }) => id)
      .finally(() => (starting = null)));
  // The choices belong to the draft. Once that is sent, the next session starts from the defaults.
  signal.addEventListener("abort", () => {
    if (topics.route.screen === "session" && !tabValue("draft.new")) setTabValue("choices", null);
  });
  return h(
    ".start",
    h("h1", t("What shall we work on?")),
    place,
    composer({ start, folder, controls, signal }),
    aboutWorktree,
    notice,
  );
}

export function homeScreen({ view, signal }) {
  let life;
  const draw = onChange((missingKey) => {
    life?.abort();
    life = new AbortController();
    const whileShown = AbortSignal.any([signal, life.signal]);
    fill(view, h(".scroller.centred", missingKey ? firstRun(missingKey) : newSession(whileShown)));
    view.querySelector("textarea, input")?.focus();
  });
  subscribe("setup", (setup) => draw(setup.missingKey), signal);
}
