// The chart of recent predictions, confidence and labels, and the score to expect.

import { h } from "./dom.js";
import { band, bar, choice, empty, heading, line, name, plot, runs, scale } from "./widgets.js";
import { number, percent, sentence, span, timeOfDay } from "./format.js";

const ZOOMS = [240, 960, 3840]; // frames
const MIN_FRAMES = 30; // across the chart, so that the first few do not fill it
const MAX_LANES = 10;
const MAX_RECALLS = 5; // classes whose expected recall is shown

/** The times at the chart's left and right edges. */
export function extent({ chart: { times }, site }) {
  const end = times.at(-1);
  return [Math.min(times[0] - site.period, end - MIN_FRAMES * site.period), end];
}

export function history(state) {
  const { chart, view, site, teaching } = state;
  const zoom = (frames) => choice(view, "frames", String(frames), span(frames * site.period));
  const title = heading("History", h("div.choices", ZOOMS.map(zoom)));
  if ([...chart.predictions, ...chart.labels].every((value) => value === null)) {
    return [title, empty("Predictions and labels will show here, side by side.")];
  }
  const [start, end] = extent(state);
  const across = (time) => (1000 * (time - start)) / (end - start);
  const x = (index) => across(chart.times[index] ?? chart.times[0] - site.period);
  const shade = (kind, [from, to]) =>
    h("path", {
      class: kind,
      d: `M${across(from - site.period)} 0H${across(to)}V100H${across(from - site.period)}z`,
    });
  const chosen = state.range && shade("chosen", state.range);
  const row = (label, drawing, kind) => {
    drawing.prepend(...(chosen ? [chosen.cloneNode()] : []));
    return h("div.lane", { class: kind }, label, drawing);
  };
  const axis = [start, (start + end) / 2].map((time) => h("span", timeOfDay(time, state.clock)));
  return [
    title,
    h(
      "div.chart",
      chart.classes ? lanes(chart, x, row) : curve(chart, x, row),
      row(h("span.muted", "confidence"), confidence(state, x, shade), "confidence-lane"),
      h("div.axis", axis, h("span", "now")),
    ),
    h(
      "p.legend",
      h("span", h("i.key.predicted"), "predicted"),
      h("span", h("i.key", { class: chart.classes ? "labelled" : "dots" }), "labelled"),
      !chart.classes && h("span", h("i.key.band"), "likely range"),
      state.hints.length > 0 && h("span", h("i.key.wanted"), "a label would help"),
    ),
    expectedScore(teaching),
  ];
}

/** A lane for each class, so that none needs a colour. The rarest share the last. */
function lanes({ classes, predictions, labels }, x, row) {
  const seen = Map.groupBy([...predictions, ...labels], (index) => index);
  const frequency = (index) => seen.get(index)?.length ?? 0;
  const ranked = [...classes.keys()].sort((a, b) => frequency(b) - frequency(a));
  const rare = ranked.length > MAX_LANES ? ranked.splice(MAX_LANES - 1) : [];
  const lane = (title, indices) => {
    const inLane = (value) => indices.includes(value);
    const blocks = (values, top, bottom) =>
      runs(values, inLane)
        .map(([first, last]) => `M${x(first - 1)} ${top}H${x(last)}V${bottom}H${x(first - 1)}z`)
        .join("");
    const share = predictions.filter(inLane).length / predictions.length;
    const drawing = plot(
      `predicted ${percent(share)} of the time`,
      h("path.labelled", { d: blocks(labels, 12, 88) }),
      h("path.predicted", { d: blocks(predictions, 33, 67) }),
    );
    return row(name(title), drawing);
  };
  return [
    ranked.sort((a, b) => a - b).map((index) => lane(classes[index], [index])),
    rare.length > 0 && lane(`${rare.length} others`, rare),
  ];
}

function curve({ predictions, labels, low, high }, x, row) {
  const range = scale(predictions, labels); // an early, wide band would flatten them
  const dots = labels.map((label, index) =>
    label === null ? "" : `M${x(index)} ${range.y(label)}h0`,
  );
  const drawing = plot(
    `predictions and labels between ${number(range.low)} and ${number(range.high)}`,
    h("path.band", { d: band(low, high, x, range.y) }),
    h("path.curve", { d: line(predictions, x, range.y) }),
    h("path.dots", { d: dots.join("") }),
  );
  const ends = h("span.ends.muted", h("span", number(range.high)), h("span", number(range.low)));
  return row(ends, drawing, "tall");
}

function confidence({ chart, hints }, x, shade) {
  const shares = chart.confidence.map((share, at) =>
    chart.predictions[at] === null ? null : share,
  );
  const y = (share) => 100 - 92 * share;
  return plot(
    `lowest ${percent(Math.min(1, ...shares.filter((share) => share !== null)))}`,
    h("path.area", {
      d: band(
        shares.map(() => 0),
        shares,
        x,
        y,
      ),
    }),
    hints.map(({ start, end }) => shade("wanted", [start, end])),
    h("path.thin", { d: line(shares, x, y) }),
  );
}

/** The classes with the lowest recall come first, since they most need labels. */
function expectedScore({ expected: { score, classes, reason }, numeric }) {
  const known = classes.filter(({ recall }) => recall !== null);
  const row = (title, share, figure, kind) =>
    h("div.meter", h("span.who", title), bar(Math.max(share, 0), kind), h("b", figure));
  const [measure, format] = numeric ? ["R²", (r2) => r2.toFixed(2)] : ["Balanced accuracy", percent];
  return h(
    "div.expected-score",
    h("p", h("b", "To expect once labels stop"), h("span.muted", " judged on labels held out")),
    score !== null && row(measure, score, format(score), "accent"),
    known
      .toSorted((a, b) => a.recall - b.recall)
      .slice(0, MAX_RECALLS)
      .map((each) => row(name(each.class), each.recall, percent(each.recall))),
    reason && h("p.muted", `${sentence(reason)}.`),
  );
}
