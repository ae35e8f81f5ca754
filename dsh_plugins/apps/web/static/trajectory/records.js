// A session's records as the trajectory knows them, and where each lies on its time axis.

import { t } from "../language.js";
import { get, sessionPath } from "../server.js";

const FIELDS = [
  "seq",
  "kind",
  "turn",
  "step",
  "start",
  "first",
  "end",
  "label",
  "summary",
  "failed",
  "input",
  "output",
  "cached",
  "cost",
];
const LONGEST_PAUSE_SHARE = 0.02;

export const LANES = [t("Input"), t("Model"), t("Tools"), t("Waiting"), t("Hooks"), t("Subagents")];
/** Each kind's name, lane and colour. */
export const KINDS = {
  user: [t("User"), 0, "accent"],
  context: [t("Context"), 0, "muted"],
  command: [t("Command"), 0, "accent"],
  replacement: [t("Replaced"), 0, "muted"],
  assistant: [t("Model"), 1, "violet"],
  side: [t("Side request"), 1, "violet"],
  compaction: [t("Compaction"), 1, "muted"],
  failure: [t("Failed"), 1, "warn"],
  retry: [t("Retry"), 1, "warn"],
  fallback: [t("Fallback"), 1, "warn"],
  tool: [t("Tool"), 2, "teal"],
  approval: [t("Approval"), 3, "warn"],
  hook: [t("Hook"), 4, "good"],
  subagent: [t("Subagent"), 5, "accent"],
  rewind: [t("Rewind"), null, "muted"],
  turn: [t("Turn end"), null, "muted"],
  event: [t("Event"), null, "muted"],
};

export class Records {
  all = [];
  bySeq = new Map();
  rewound = new Set();
  #cursor = 0;

  constructor(session) {
    this.session = session;
  }

  async load() {
    const { cursor, rows, rewound } = await get(sessionPath(this.session, "/records"), {
      cursor: this.#cursor,
    });
    this.#cursor = cursor;
    this.rewound = new Set(rewound);
    for (const row of rows) {
      const record = this.bySeq.get(row[0]) ?? {};
      if (!this.bySeq.has(row[0])) this.all.push(record);
      this.bySeq.set(row[0], record);
      row.forEach((value, index) => (record[FIELDS[index]] = value));
    }
  }

  /** Gives each record `from`, `busy` and `to`, and returns the length of the axis. */
  layOut(equalWidths) {
    if (equalWidths) {
      let place = 0;
      for (const record of this.all) {
        record.from = record.busy = place;
        record.to = KINDS[record.kind][1] === null ? place : ++place;
      }
      return place || 1;
    }
    return this.#layOutByTime();
  }

  /** Pauses in which nothing ran, as between turns, are cut short. */
  #layOutByTime() {
    const last = this.all.reduce((time, record) => Math.max(time, record.end ?? record.start), 0);
    const ordered = this.all.toSorted((a, b) => a.start - b.start);
    const worked = this.all.reduce(
      (sum, record) => sum + (record.kind === "turn" ? record.end - record.start : 0),
      0,
    );
    const longestPause = Math.max(50, worked * LONGEST_PAUSE_SHARE);
    let [origin, reached] = [ordered[0]?.start ?? 0, ordered[0]?.start ?? 0];
    for (const record of ordered) {
      const end = record.end ?? last;
      origin += Math.max(0, record.start - reached - longestPause);
      reached = Math.max(reached, end);
      Object.assign(record, {
        from: record.start - origin,
        busy: (record.first ?? record.start) - origin,
        to: end - origin,
      });
    }
    return reached - origin || 1;
  }
}
