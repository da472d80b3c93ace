// The chart of predictions, confidence and labels over the span that the viewer chose.

import { h } from "./dom.js";
import { number, percent, plain, span, timeOf } from "./format.js";
import { labelPast, offeredMoments } from "./past.js";
import { across, band, box, extent, line, plot, scale, sensorPlot, shade } from "./plots.js";
import { choice, heading, name, unread } from "./widgets.js";

const SPAN_NAMES = { 3600: "Hour", 86400: "Day", 604800: "Week" };
const MAX_LANES = 10;
const MAX_SENSOR_LANES = 3; // which stand in for predictions where there are none
const MIN_SHARE = 0.2; // of a bar's height, so that a class that was predicted briefly can be seen

export const spanName = (seconds) => SPAN_NAMES[seconds] ?? span(seconds);

/** The chart, unless it is still that of another task. */
export const chartOf = ({ chart, teaching }) => (chart?.task === teaching.task ? chart : null);

export function history(state) {
  const { site, teaching } = state;
  const chart = chartOf(state);
  const spans = site.spans.map((each) => choice("span", each, chart?.span, spanName(each)));
  return [
    heading("History", h("div.choices", spans)),
    chart ? drawing(chart, state) : unread(state.chart),
    !teaching.source && !teaching.paused && labelPast(state),
  ];
}

function drawing(chart, state) {
  const { labelled, teaching, clock, range } = state;
  const stretches = labelled?.task === teaching.task ? labelled.stretches : [];
  const moments = offeredMoments(state).map(({ start, end }) => [start, end]);
  const lane = (title, description, paths, kind) => {
    const under = shade("outage", chart, chart.outages);
    const over = [shade("wanted", chart, moments), range && shade("chosen", chart, [range])];
    return h("div.lane", { class: kind }, title, plot(description, under, paths, over));
  };
  const answers = teaching.numeric ? curve : classLanes;
  const lanes = answers(chart, stretches, lane, state.site.period);
  const [start, end] = extent(chart);
  const ticks = [start, (start + end) / 2].map((time) => timeOf(time, clock));
  const key = (kind, text) => h("span", h("i.key", { class: kind }), text);
  return [
    h(
      "div.chart",
      lanes.length ? [lanes, confidence(chart, lane)] : sensorLanes(chart, lane),
      h(
        "div.axis",
        [...ticks, chart.end ? timeOf(end, clock) : "now"].map((text) => h("span", text)),
      ),
    ),
    h(
      "div.legend",
      lanes.length
        ? key("predicted", "predicted")
        : h("span", "Nothing was predicted in this span"),
      lanes.length > 0 && key(teaching.numeric ? "dots" : "labelled", "labelled"),
      lanes.length > 0 && teaching.numeric && key("band", "likely range"),
      moments.length > 0 && key("wanted", "a label would help"),
      chart.outages.length > 0 && key("outage", "no broker"),
      navigation(chart, range),
    ),
  ];
}

function navigation(chart, range) {
  const [start, end] = extent(chart);
  const move = (text, by, possible) => {
    const attributes = { "data-action": "move", "data-key": text, value: end + by * chart.span };
    return h("button", { ...attributes, disabled: !possible }, text);
  };
  return h(
    "div.pager",
    h("button", { "data-action": "zoom", disabled: !range }, "Zoom to range"),
    move("Earlier", -0.75, start > chart.since + chart.step),
    move("Later", 0.75, chart.end),
  );
}

/** The middle of each column. */
const columnsOf = (chart) => (index) => (1000 * (index + 0.5)) / chart.columns;

/** A lane for each class, so that none needs a colour. The rarest share the last. */
function classLanes(chart, stretches, lane, period) {
  const predicted = new Map(chart.classes);
  const labelled = Map.groupBy(stretches, ({ label }) => label);
  const sharesOf = (names) =>
    chart.confidence.map((_, at) =>
      names.reduce((sum, n) => sum + (predicted.get(n)?.[at] ?? 0), 0),
    );
  const total = (names) => sharesOf(names).reduce((sum, share) => sum + share) / chart.columns;
  const ranked = [...new Set([...predicted.keys(), ...labelled.keys()])];
  ranked.sort((a, b) => total([b]) - total([a]));
  const rare = ranked.length > MAX_LANES ? ranked.splice(MAX_LANES - 1) : [];
  const [at, width] = [across(chart), 1000 / chart.columns];
  const bar = (share, index) => {
    const half = Math.round(20 * Math.max(share, MIN_SHARE));
    return share ? box(index * width, (index + 1) * width, 50 - half, 50 + half) : "";
  };
  const outline = ({ start, end }) => box(at(start - period), at(end), 12, 88);
  const of = (title, names) =>
    lane(name(title), `predicted ${percent(total(names))} of the time`, [
      h("path.labelled", {
        d: names
          .flatMap((each) => labelled.get(each) ?? [])
          .map(outline)
          .join(""),
      }),
      h("path.predicted", { d: sharesOf(names).map(bar).join("") }),
    ]);
  const lanes = ranked.sort().map((each) => of(String(each), [each]));
  return rare.length ? [...lanes, of(`${rare.length} others`, rare)] : lanes;
}

function curve(chart, stretches, lane) {
  // The band is left out of the range, since an early, wide one would flatten the curve.
  const range = scale(
    chart.number,
    stretches.map(({ label }) => label),
  );
  if (!range) return [];
  const [x, at] = [columnsOf(chart), across(chart)];
  const marks = stretches.map(
    ({ start, end, label }) => `M${at(start)} ${range.y(label)}H${at(end)}`,
  );
  const [low, high] = [range.low, range.high].map((bound) => number(bound, range.spread));
  const paths = [
    h("path.band", { d: band(chart.low, chart.high, x, range.y) }),
    h("path.curve", { d: line(chart.number, x, range.y) }),
    h("path.dots", { d: marks.join("") }),
  ];
  const ends = h("span.ends.muted", h("span", high), h("span", low));
  return [lane(ends, `predictions and labels between ${low} and ${high}`, paths, "tall")];
}

function confidence(chart, lane) {
  const [shares, x, y] = [chart.confidence, columnsOf(chart), (share) => 100 - 92 * share];
  const paths = [
    h("path.area", {
      d: band(
        shares.map(() => 0),
        shares,
        x,
        y,
      ),
    }),
    h("path.thin", { d: line(shares, x, y) }),
  ];
  const lowest = percent(scale(shares)?.low ?? 0);
  return lane(h("span.muted", "confidence"), `lowest ${lowest}`, paths, "medium");
}

/** Readings to drag across, before anything is taught. They are of the first sensors listed. */
function sensorLanes(chart, lane) {
  const lanes = chart.plots.traces.flatMap(([feature]) => {
    const drawn = sensorPlot(chart, feature);
    return drawn ? [lane(name(plain(feature)), "readings", drawn.paths, "medium")] : [];
  });
  const none = lane(h("span.muted", "no readings"), "no readings", [], "medium");
  return lanes.length ? lanes.slice(0, MAX_SENSOR_LANES) : none;
}
