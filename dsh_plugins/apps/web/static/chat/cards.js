// The body of a call's card, drawn from what its tool says about the call.

import { diffView } from "../diff.js";
import { fill, h, trusted } from "../dom.js";
import { t } from "../language.js";
import { todoRow } from "./dock.js";

const NOT_APPROVED = t("It was stopped while it waited for your approval, so it did not run.");
const output = ({ text, end, approval, output: soFar }) =>
  end
    ? h(
        "pre.code",
        { tabindex: 0 },
        approval === "cancelled" ? NOT_APPROVED : text || soFar || t("(no output)"),
      )
    : soFar && h(".live-output", h("pre.code", soFar));
const source = (call) => h("pre.source", trusted("code", call.html));

function plainCard(call) {
  const given =
    Object.keys(call.arguments).length && h("pre.source", JSON.stringify(call.arguments, null, 2));
  return [given, output(call)];
}

/** Each file's name, and below it lines of `NUMBER:TEXT`, or `NUMBER-TEXT` around a match. */
function matches(call) {
  const lines = call.text.split("\n").filter(Boolean);
  const parts = lines.map((text) => /^(\d+)[:-](.*)$/s.exec(text));
  const line = (text, index) =>
    !parts[index] && parts[index + 1]
      ? h("strong", text)
      : h("div", { "data-line": parts[index]?.[1] }, h("i"), h("span", parts[index]?.[2] ?? text));
  return h(".diff.matches", lines.map(line));
}

function listing(call) {
  const line = (text) => {
    const [, number, content] = /^(\d+): (.*)$/s.exec(text) ?? [];
    return h(
      "div",
      { "data-line": number, class: !number && "gap" },
      h("i"),
      h("span", content ?? text),
    );
  };
  return h(".diff", { tabindex: 0 }, call.text.split("\n").map(line));
}

function answers({ arguments: { questions }, text }) {
  const given = JSON.parse(text).answers;
  const words = (id) =>
    given
      .filter((answer) => answer.id === id)
      .flatMap(({ selected, custom }) => [...selected, custom]);
  return h(
    ".source.stack",
    questions.map(({ id, question }) =>
      h("div", h("p.muted", question), words(id).filter(Boolean).join(", ")),
    ),
  );
}

const BY_KIND = {
  search: (call) => (/^\d+:/m.test(call.text) ? matches(call) : output(call)),
  read: (call) => (/^\d+: /m.test(call.text) ? listing(call) : output(call)),
  fetch: output,
  delegate: (call) =>
    typeof call.arguments.prompt === "string"
      ? [h("pre.source", call.arguments.prompt), output(call)]
      : plainCard(call),
};
const hasResult = (call) => call.end && !call.error && !call.cutOff;

/** The card of any tool that has none of its own. */
export function defaultCard(call) {
  if (call.diff) return diffView(call.diff);
  if (call.html && call.action.language === "markdown")
    return [trusted(".prose.source", call.html), output(call)];
  if (call.html) return [source(call), output(call)];
  return ((hasResult(call) && BY_KIND[call.action.kind]) || plainCard)(call);
}

/** All the time of such a call is a wait for the user. */
export const isQuestion = (call) => call.name === "ask_user_question";

/** The card of a question or of a to-do list. */
export default function (element, { call }) {
  if (!hasResult(call)) return void fill(element, plainCard(call));
  fill(element, isQuestion(call) ? answers(call) : h(".source", call.arguments.todos.map(todoRow)));
}
