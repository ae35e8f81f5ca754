// The Trajectory tab: a timeline over the list of records or their costs, with an inspector.

import { debounce, fill, h, icon, iconButton, onChange, searchInput, throttle } from "../dom.js";
import { t } from "../language.js";
import { go, sessionUrl } from "../router.js";
import { sessionPath, topics } from "../server.js";
import { inspector } from "./inspector.js";
import { recordList } from "./list.js";
import { Records } from "./records.js";
import { timeline } from "./timeline.js";
import { showUsage } from "./usage.js";

function toggle(label, onToggle) {
  const onclick = () => {
    element.ariaPressed = element.ariaPressed !== "true";
    onToggle(element.ariaPressed === "true");
  };
  const element = h("button.chip", { "aria-pressed": "false", onclick }, label);
  return element;
}

export default async function (element, { session, signal, get, subscribe }) {
  const records = new Records(session);
  const filter = { span: null, matches: null, failed: false };
  const onSelect = (seq) =>
    go(sessionUrl(session, "trajectory") + (seq == null ? "" : `?event=${seq}`), { replace: true });
  const list = recordList({ records, onSelect });
  const chart = timeline({ records, onSelect, onSpan: (span) => narrow({ span }), signal });
  const details = inspector({ session, onClose: () => onSelect(null) });
  const usage = h(".scroller.stack.usage", { hidden: true });
  const search = searchInput(t("Search events"));

  function narrow(change) {
    const { span, matches, failed } = Object.assign(filter, change);
    const isWithin = (record) => !span || (record.to >= span[0] && record.from <= span[1]);
    const isMatch = (record) => (!matches || matches.has(record.seq)) && (!failed || record.failed);
    list.show(records.all.filter(isWithin).filter(isMatch));
  }

  async function find() {
    const text = search.value.trim();
    const matches = text ? new Set(await get(sessionPath(session, "/matches"), { text })) : null;
    if (text === search.value.trim()) narrow({ matches });
  }

  let selected;
  const inspect = onChange((seq) => details.show(records.bySeq.get(seq)));
  async function followAddress() {
    const asked = Number(topics.route.query.event ?? NaN);
    if (Number.isNaN(asked)) selected = null;
    else if (records.bySeq.has(asked)) selected = asked;
    else selected = (await get(sessionPath(session, `/records/${asked}`))).seq;
    inspect(selected, records.bySeq.get(selected)?.end);
    chart.select(selected);
    list.select(selected);
  }

  const updateUsage = throttle(() => !usage.hidden && showUsage(usage, records, onSelect), 2000);
  function showCosts(shown) {
    usage.hidden = !shown;
    list.element.hidden = shown;
    if (shown) showUsage(usage, records, onSelect);
  }

  async function load() {
    await records.load();
    chart.update();
    await find();
    if (selected != null) inspect(selected, records.bySeq.get(selected)?.end);
    updateUsage();
  }

  search.addEventListener("input", debounce(find, 200));
  const tools = h(
    ".toolbar",
    h("label.search", icon("search"), search),
    toggle(t("Failures"), (failed) => narrow({ failed })),
    toggle(t("Tokens and cost"), showCosts),
    h(".grow"),
    toggle(t("Equal widths"), chart.setEqualWidths),
    iconButton("minus", t("Zoom out"), () => chart.zoom(2)),
    iconButton("plus", t("Zoom in"), () => chart.zoom(0.5)),
    iconButton("rewind", t("Show all"), chart.reset),
  );
  fill(element, tools, chart.element, h(".split", list.element, usage, details.element));
  await load();
  subscribe("route", followAddress);
  const update = onChange(throttle(load, 300));
  subscribe("session/state", ({ cursor }) => update(cursor));
}
