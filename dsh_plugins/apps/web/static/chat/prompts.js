// What the agent waits for: an approval, the review of a plan, or answers.

import { diffView } from "../diff.js";
import { button, fill, h, icon } from "../dom.js";
import { keepFields } from "../drafts.js";
import { serverMessage, t } from "../language.js";
import { PRESETS } from "../pickers.js";
import { post, subscribe } from "../server.js";
import { prose } from "./rows.js";

function detail({ kind, detail: text, html }) {
  if (kind === "plan") return h(".box.plan", { tabindex: 0 }, prose(html));
  const exact = h("pre.code.box", { tabindex: 0 }, text);
  const hunks = kind === "diff" ? text.search(/^@@ /m) : -1;
  return hunks < 0
    ? exact
    : h(".box", hunks && h("pre.code", text.slice(0, hunks).trim()), diffView(text, Infinity));
}

const ignoreDoubleClick = (event) =>
  event.detail > 1 && event.target.matches("button") && event.preventDefault();

function approval(request, answer) {
  const isPlan = request.kind === "plan";
  const hint = isPlan ? t("What should change?") : t("Or say what to do instead");
  const feedback = h("input", { placeholder: hint, "aria-label": hint });
  // The second half of a double click would answer the next request unread.
  const decide = (outcome) => (event) =>
    event.detail > 1 || answer({ outcome, feedback: feedback.value });
  return h(
    "form.prompt",
    {
      onsubmit: (event) => (event.preventDefault(), decide("rejected")(event)),
      onclick: ignoreDoubleClick,
      "aria-label": t("Approval"),
    },
    h(
      ".row",
      icon(isPlan ? "list" : "shield"),
      h("strong.grow", isPlan ? t("Review the plan") : t("Allow {tool}?", { tool: request.tool })),
      request.fromChild && h("span.badge", t("Subagent")),
      request.granted && h("span.badge.bad", PRESETS[request.granted]?.label ?? request.granted),
    ),
    !isPlan && h("p.muted.reason", serverMessage(request.reason)),
    detail(request),
    request.rule &&
      h(
        "small",
        t("“Always allow” remembers this rule for the workspace:"),
        " ",
        h("code", request.rule),
      ),
    h(
      ".actions",
      feedback,
      h("button.button", isPlan ? t("Keep planning") : t("Reject")),
      request.rule && button(t("Always allow"), decide("always")),
      button(isPlan ? t("Approve the plan") : t("Allow once"), decide("once"), "primary"),
    ),
  );
}

function question({ header, question: text, options, multi_select: many }, index) {
  const choice = (value) =>
    h("input", { type: many ? "checkbox" : "radio", name: `selected${index}`, value });
  // Of single choices, the user's own answer is one more, so that it replaces a chosen option.
  const ownChoice = Object.assign(choice(""), { ariaLabel: t("Other") });
  const own = h("input", {
    name: `custom${index}`,
    placeholder: t("Your own answer"),
    "aria-label": t("Your own answer"),
    autocomplete: "off",
    oninput: () => (ownChoice.checked = true),
  });
  return h(
    "fieldset",
    h("legend", header && h("span.badge", header), h("strong", text)),
    options.map(({ label, description }) =>
      h("label.option", choice(label), h("span", label, description && h("small", description))),
    ),
    options.length && !many ? h(".option", ownChoice, own) : own,
  );
}

function questions(request, answer) {
  const problem = h("p.problem", { role: "alert" });
  const given = (element) => {
    const form = new FormData(element);
    return request.questions.map(({ id, multi_select: many }, index) => {
      const selected = form.getAll(`selected${index}`).filter(Boolean);
      const custom = many || !selected.length ? String(form.get(`custom${index}`)).trim() : "";
      return { id, selected, custom };
    });
  };
  const isAnswered = ({ selected, custom }) => selected.length > 0 || custom !== "";
  const onsubmit = (event) => {
    event.preventDefault();
    const answers = given(event.target);
    const blank = answers.findIndex((entry) => !isAnswered(entry));
    if (blank < 0) return answer({ answers });
    problem.textContent = t("Answer each question, or skip the rest.");
    event.target.elements[`custom${blank}`].focus();
  };
  const skip = (event) =>
    event.detail > 1 || answer({ answers: given(event.target.form).filter(isAnswered) });
  return h(
    "form.prompt",
    { onsubmit, onclick: ignoreDoubleClick, "aria-label": t("Questions") },
    request.questions.map(question),
    problem,
    h(".actions", button(t("Skip"), skip), h("button.button.primary", t("Answer"))),
  );
}

export function prompts(signal) {
  const element = h(".prompts", { "aria-live": "polite" });
  let shown;
  subscribe(
    "session/prompts",
    ([first]) => {
      if (first?.id === shown) return;
      shown = first?.id;
      const hadFocus = element.contains(document.activeElement);
      const answer = (body) => post(`/prompts/${first.id}`, body);
      const form = first && (first.questions ? questions : approval)(first, answer);
      fill(element, form && keepFields(form, `prompt.${first.id}`));
      if (hadFocus) element.parentElement.querySelector("textarea").focus();
    },
    signal,
  );
  return element;
}
