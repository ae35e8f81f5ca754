// Providers, their keys, and the default model.

import { button, fold, h, icon, iconButton, onChange, refill } from "../dom.js";
import { t } from "../language.js";
import { confirmDanger, dialog, field, menu, toast } from "../overlays.js";
import { api, get, post, topics } from "../server.js";
import { headingWithAdd, list, named, select, setting } from "./widgets.js";

const APIS = {
  "openai-completions": "OpenAI Chat Completions",
  "openai-responses": "OpenAI Responses",
  "anthropic-messages": "Anthropic Messages",
};
const secretInput = (required) => h("input", { type: "password", autocomplete: "off", required });

function editProvider(provider, done) {
  const id = h("input", {
    required: true,
    pattern: "[a-z][a-z0-9\\-]*",
    placeholder: "my-gateway",
    value: provider?.id,
    readonly: Boolean(provider),
  });
  const url = h("input", {
    type: "url",
    required: true,
    placeholder: "http://127.0.0.1:8000/v1",
    value: provider?.url,
  });
  const protocol = select(
    provider ? { [provider.api]: provider.api, ...APIS } : APIS,
    provider?.api,
  );
  const key = secretInput(false);
  const models = h("textarea.mono", { rows: 4, value: provider?.models.join("\n") });
  const typed = () => ({ id: id.value, url: url.value, api: protocol.value, key: key.value });
  const fetchModels = async () => {
    if (url.reportValidity()) models.value = (await post("/offered", typed())).join("\n");
  };
  const content = [
    field(t("Name"), id),
    field(t("Base URL"), url),
    field(t("Protocol"), protocol),
    field(
      t("API key"),
      key,
      provider
        ? t("Leave it empty to keep the current one.")
        : t("Leave it empty if the server needs none."),
    ),
    field(t("Models"), models, t("One id per line.")),
    button(t("Fetch the list from the provider"), fetchModels),
  ];
  const submit = async () => {
    const body = { ...typed(), new: !provider, models: models.value.split(/\s+/).filter(Boolean) };
    // What was left alone may hide a secret, follow a preset, or have been changed elsewhere.
    for (const name of provider ? ["url", "api", "models"] : [])
      if (String(body[name]) === String(provider[name])) delete body[name];
    await post("/providers", body);
    await done();
  };
  dialog({ title: provider?.name ?? t("Add a provider"), content, action: t("Save"), submit });
}

function providerRow(provider, done) {
  const { id, name, url, key, keySource, keyStored, keyOptional, own } = provider;
  const edit = async () =>
    editProvider((await get("/providers")).find((now) => now.id === id) ?? provider, done);
  const setKey = () => {
    const input = secretInput(true);
    const content = field(key, input, t("Kept on this computer, out of the agent's reach."));
    dialog({
      title: t("{provider} API key", { provider: name }),
      content,
      action: t("Save"),
      submit: () => post("/keys", { name: key, value: input.value }).then(done),
    });
  };
  const confirm = (title, submit) => confirmDanger(title, t("Remove"), () => submit().then(done));
  const removeKey = () => confirm(t("Remove the key"), () => post("/keys", { name: key }));
  const question = t("Remove the settings and the saved key of {name}?", { name });
  const remove = () => confirm(question, () => api("DELETE", `/providers/${id}`));
  const keyMenu = ({ currentTarget }) =>
    menu(currentTarget, [
      { label: t("Replace the key"), icon: "edit", run: setKey },
      { label: t("Remove the key"), icon: "trash", danger: true, run: removeKey },
    ]);
  const origin =
    keySource === "environment"
      ? t("Key from the environment")
      : t("Key from {file}", { file: keySource });
  const state = keySource
    ? h("span.badge.good", keyStored ? t("Key saved") : origin)
    : !keyOptional && h("span.badge", t("No key"));
  const models = provider.models.join(", ") || t("No models listed yet");
  return h(
    ".setting",
    { "data-provider": id },
    named(name, state, h("small.clip", `${url} · ${models}`)),
    iconButton("edit", t("Edit"), edit),
    own && iconButton("trash", t("Remove"), remove),
    key && keySource !== "environment" && button(t("Key"), keyStored ? keyMenu : setKey),
  );
}

export default function (element, { subscribe }) {
  async function draw() {
    const providers = await get("/providers");
    const { model, models } = topics.setup;
    const names = Object.fromEntries(
      [model, ...models.filter(({ ready }) => ready).map(({ id }) => id)].map((id) => [id, id]),
    );
    const setDefault = (model) =>
      post("/default-model", { model })
        .then(() => toast(t("Saved")))
        .finally(draw);
    const chooser = select(names, model, setDefault);
    chooser.dataset.key = "default-model";
    const isInUse = ({ id, own, keySource }) => own || keySource || model.startsWith(`${id}/`);
    const listOf = (some) => list(some.map((provider) => providerRow(provider, draw)));
    refill(
      element,
      h("h2", t("Model")),
      list(setting(t("Default model"), t("For new sessions, in every app"), chooser)),
      headingWithAdd(t("Providers"), t("Add a provider"), () => editProvider(null, draw)),
      listOf(providers.filter(isInUse)),
      fold(
        ".more-providers",
        [icon("right"), t("More providers")],
        () => listOf(providers.filter((provider) => !isInUse(provider))),
        element.querySelector("details")?.open,
      ),
    );
  }
  subscribe("setup", onChange(draw));
}
