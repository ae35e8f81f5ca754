// The records as bars in lanes. Wheel to zoom, drag to choose a span, Shift to pan.

import { h } from "../dom.js";
import { duration } from "../format.js";
import { t } from "../language.js";
import { KINDS, LANES } from "./records.js";

const [LEFT, RIGHT, TOP, LANE, BAR] = [84, 14, 22, 20, 12];
const COLOURS = ["accent", "muted", "violet", "teal", "warn", "good", "bad", "line", "text"];

/** A canvas takes no CSS variables, so an element is asked what they come to. */
function palette(probe) {
  const resolve = (name) => {
    probe.style.color = `var(--${name})`;
    return [name, getComputedStyle(probe).color];
  };
  return Object.fromEntries(COLOURS.map(resolve));
}

export function timeline({ records, onSelect, onSpan, signal }) {
  const canvas = h("canvas", { role: "img", "aria-label": t("Timeline") });
  const pen = canvas.getContext("2d");
  let length = 1;
  let lanes = [];
  let equalWidths = false;
  let view, span, selected, drag;

  const width = () => canvas.clientWidth - LEFT - RIGHT;
  const bounds = () => view ?? [0, length];
  const perPixel = () => (bounds()[1] - bounds()[0]) / width();
  const at = (x) => bounds()[0] + (x - LEFT) * perPixel();
  const top = (record) => TOP + lanes.indexOf(KINDS[record.kind][1]) * LANE;

  function drawAxis(colours, x) {
    const rough = 110 * perPixel();
    const unit = (!equalWidths && [3_600_000, 60_000].find((size) => rough > size / 2)) || 1;
    const power = unit * Math.max(1, 10 ** Math.floor(Math.log10(rough / unit)));
    const step = power * [1, 2, 5, 10].find((factor) => power * factor >= rough);
    for (let tick = Math.ceil(bounds()[0] / step) * step; tick <= bounds()[1]; tick += step) {
      pen.fillStyle = colours.line;
      pen.fillRect(Math.round(x(tick)), 6, 1, canvas.clientHeight - 10);
      pen.fillStyle = colours.muted;
      if (x(tick) < canvas.clientWidth - 50)
        pen.fillText(equalWidths ? tick : duration(tick), x(tick) + 4, 14);
    }
  }

  function drawBars(colours, x) {
    const drawnTo = {};
    for (const record of records.all) {
      const [, lane, colour] = KINDS[record.kind];
      if (lane === null || record.to < bounds()[0] || record.from > bounds()[1]) continue;
      const [from, busy, y] = [x(record.from), x(record.busy), top(record) + (LANE - BAR) / 2];
      const to = Math.max(x(record.to) - (equalWidths ? 1 : 0), busy + 2);
      const isPlain = !record.failed && record.seq !== selected;
      if (isPlain && Math.abs(to - drawnTo[lane]) < 1 && to - from < 4) continue; // thousands may share a pixel
      drawnTo[lane] = to;
      pen.fillStyle = colours[record.failed ? "bad" : colour];
      pen.globalAlpha = 0.25;
      pen.fillRect(from, y, busy - from, BAR);
      pen.globalAlpha = records.rewound.has(record.seq) ? 0.25 : 0.9;
      pen.fillRect(busy, y, to - busy, BAR);
      pen.globalAlpha = 1;
      if (record.seq === selected) pen.strokeRect(from - 1.5, y - 1.5, to - from + 3, BAR + 3);
    }
  }

  function draw() {
    if (!canvas.isConnected || width() <= 0) return;
    const [colours, start, scale] = [palette(canvas), bounds()[0], perPixel()];
    const x = (place) => LEFT + (place - start) / scale;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
    pen.fillStyle = colours.muted;
    pen.strokeStyle = colours.text;
    lanes.forEach((lane, index) => pen.fillText(LANES[lane], 14, TOP + index * LANE + 14));
    pen.rect(LEFT - 2, 0, width() + RIGHT, canvas.clientHeight);
    pen.clip();
    drawAxis(colours, x);
    drawBars(colours, x);
    if (!span) return;
    pen.fillStyle = colours.accent;
    pen.globalAlpha = 0.13;
    pen.fillRect(x(span[0]), 0, x(span[1]) - x(span[0]), canvas.clientHeight);
  }

  function look(from, size) {
    const shown = Math.max(size, 4);
    const start = Math.max(0, Math.min(from, length - shown));
    view = shown < length ? [start, start + shown] : null;
    draw();
  }

  function zoom(
    factor,
    centre = records.bySeq.get(selected)?.from ?? (bounds()[0] + bounds()[1]) / 2,
  ) {
    look(centre - (centre - bounds()[0]) * factor, (bounds()[1] - bounds()[0]) * factor);
  }

  const pan = (pixels) => look(bounds()[0] + pixels * perPixel(), bounds()[1] - bounds()[0]);

  function under({ offsetX, offsetY }) {
    const [place, slack] = [at(offsetX), 4 * perPixel()];
    const lane = lanes[Math.floor((offsetY - TOP) / LANE)];
    const hits = (margin) => (record) =>
      KINDS[record.kind][1] === lane &&
      record.from - margin <= place &&
      place <= record.to + margin;
    return records.all.find(hits(0)) ?? records.all.find(hits(slack));
  }

  function chooseSpan(next) {
    span = next;
    onSpan(span);
    draw();
  }

  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY))
      pan(event.deltaX || event.deltaY);
    else zoom(Math.exp(event.deltaY / 300), at(event.offsetX));
  });
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    drag = { start: event.offsetX, last: event.offsetX, moved: false };
  };
  canvas.onpointermove = (event) => {
    if (!drag) {
      const record = under(event);
      canvas.title = record
        ? `${record.label}: ${record.summary}`
        : t("Scroll to zoom, drag to filter, Shift to pan");
      return;
    }
    drag.moved ||= Math.abs(event.offsetX - drag.start) > 4;
    if (event.shiftKey || event.pointerType === "touch") pan(drag.last - event.offsetX);
    else if (drag.moved) chooseSpan([at(drag.start), at(event.offsetX)].sort((a, b) => a - b));
    drag.last = event.offsetX;
  };
  canvas.onpointerup = (event) => {
    if (drag && !drag.moved) under(event) ? onSelect(under(event).seq) : chooseSpan(null);
    drag = null;
  };
  new ResizeObserver(draw).observe(canvas);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw, { signal });

  function update() {
    length = records.layOut(equalWidths);
    const used = new Set([0, 1, 2, ...new Set(records.all.map((record) => KINDS[record.kind][1]))]);
    lanes = [...LANES.keys()].filter((lane) => used.has(lane));
    canvas.style.height = `${TOP + lanes.length * LANE + 8}px`;
    draw();
  }

  const reset = () => ((view = null), chooseSpan(null));
  return {
    element: canvas,
    update,
    zoom,
    reset,
    select: (seq) => ((selected = seq), draw()),
    setEqualWidths: (equal) => ((equalWidths = equal), update(), reset()),
  };
}
