// The schedules of one session in its pane, or those of all sessions in the settings.

import { button, empty, fill, h, icon, iconButton, onChange, refill, throttle } from "./dom.js";
import { duration, timeZone } from "./format.js";
import { language, serverMessage, t } from "./language.js";
import { confirmDanger, dialog, field } from "./overlays.js";
import { sessionUrl } from "./router.js";
import { api, get, post, sessionPath, topics } from "./server.js";

const REFRESH_MS = 5000;

function addSchedule(session, done) {
  const prompt = h("textarea", { rows: 3, required: true });
  const kinds = {
    at: [t("Once"), t("Date and time"), { type: "datetime-local" }],
    every_seconds: [t("At an interval"), t("Minutes"), { type: "number", min: 1, value: 60 }],
    cron: [t("By a cron line"), t("Cron line"), { placeholder: "0 9 * * 1-5" }],
  };
  const option = ([value, [label]]) => h("option", { value }, label);
  const [kind, when] = [h("select", Object.entries(kinds).map(option)), h("div")];
  const showField = () => {
    const [, label, attributes] = kinds[kind.value];
    fill(when, field(label, h("input", { required: true, ...attributes }), timeZone()));
  };
  kind.addEventListener("change", showField);
  showField();
  const submit = async () => {
    const { value } = when.querySelector("input");
    const timing = { [kind.value]: kind.value === "every_seconds" ? value * 60 : value };
    const body = { prompt: prompt.value, time_zone: timeZone(), ...timing };
    await post(sessionPath(session, "/schedules"), body);
    done();
  };
  const content = [field(t("Prompt"), prompt), field(t("Repeat"), kind), when];
  dialog({ title: t("Add a schedule"), content, action: t("Add"), submit });
}

function scheduleRow(schedule, showsSession, done) {
  const { id, session, prompt, due, everySeconds, cron, stopped } = schedule;
  const rule = cron
    ? `${cron} (${schedule.timeZone})`
    : everySeconds
      ? t("Every {time}", { time: duration(everySeconds * 1000) })
      : t("Once");
  const time = new Date(due * 1000).toLocaleString(language, {
    dateStyle: "medium",
    timeStyle: "short",
  });
  const title = topics.sessions?.sessions.find((other) => other.id === session)?.title;
  const submit = () => api("DELETE", sessionPath(session, `/schedules/${id}`)).then(done);
  const remove = () => confirmDanger(t("Delete this schedule?"), t("Delete"), submit, prompt);
  return h(
    ".setting",
    { "data-schedule": id },
    h(
      "span.grow",
      h(".excerpt", { title: prompt }, prompt),
      h("small", stopped ? rule : `${rule} · ${t("Next: {time}", { time })}`),
      stopped && h("small.bad", `${t("Stopped")}: ${serverMessage(stopped)}`),
      showsSession && h("small", h("a", { href: sessionUrl(session) }, title || t("Session"))),
    ),
    iconButton("trash", t("Delete"), remove),
  );
}

export default function (element, { session, subscribe }) {
  const list = h("div");
  const draw = onChange((schedules) => {
    const rows = schedules.map((schedule) => scheduleRow(schedule, !session, load));
    const hint = t("Ask the agent to do something later or regularly. It runs while dsh web does.");
    refill(list, rows.length ? h(".box.list", rows) : empty("clock", t("No schedules"), hint));
  });
  const load = throttle(async () => {
    const all = await get("/schedules").catch(() => null); // the banner tells of a lost server
    if (all)
      draw(
        all.filter((schedule) => !session || schedule.session === session),
        topics.sessions,
      );
  }, 500);
  const add =
    session && button([icon("plus"), t("Add a schedule")], () => addSchedule(session, load));
  fill(element, h(".stack", { class: session && "scroller padded" }, list, add));
  const update = onChange(load);
  subscribe("session/state", ({ cursor, readOnly }) => {
    if (add) add.hidden = Boolean(readOnly);
    update(cursor, readOnly);
  });
  load();
  const timer = setInterval(load, REFRESH_MS);
  return () => clearInterval(timer);
}
