// Drawing on a 1000 by 100 grid, which is stretched to its box.

import { h } from "./dom.js";

const MIN_WIDTH = 2; // of a box, so that a brief one can be seen in a week

export function plot(description, ...paths) {
  const box = { viewBox: "0 0 1000 100", preserveAspectRatio: "none" };
  return h("svg.plot", { ...box, role: "img", "aria-label": description }, paths);
}

/** The times at a chart's left and right edges. */
export const extent = ({ start, step, columns }) => [start, start + step * columns];

/** A function for the place of a time across a chart. */
export function across(chart) {
  const [start, end] = extent(chart);
  return (time) => (1000 * (time - start)) / (end - start);
}

/** The height of each value, given all that must fit; and their range. Null if there is none. */
export function scale(...series) {
  const values = series.flat().filter((value) => value != null);
  if (!values.length) return null;
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const y = (value) => (high > low ? 94 - (88 * (value - low)) / (high - low) : 50);
  return { low, high, spread: high - low, y };
}

const point = (x, y) => `${x.toFixed(1)} ${y.toFixed(1)}`;

/** Runs of neighbouring indices that have a value, each as [first, last]. */
function runs(values) {
  const found = [];
  values.forEach((value, index) => {
    if (value == null) return;
    if (found.at(-1)?.[1] === index - 1) found.at(-1)[1] = index;
    else found.push([index, index]);
  });
  return found;
}

/** A path through the values, broken where one is missing. A lone value is a dot. */
export function line(values, x, y) {
  const step = (value, index) => {
    if (value == null) return "";
    const to = point(x(index), y(value));
    return values[index - 1] == null ? `M${to}h0` : `L${to}`;
  };
  return values.map(step).join("");
}

/** The area between two series. */
export function band(lows, highs, x, y) {
  const outline = ([first, last]) => {
    const edge = (values) => values.slice(first, last + 1).map((v, n) => point(x(first + n), y(v)));
    return `M${[...edge(highs), ...edge(lows).reverse()].join("L")}z`;
  };
  return runs(highs).map(outline).join("");
}

export function box(left, right, top = 0, bottom = 100) {
  const [from, to] = [Math.min(left, right - MIN_WIDTH), right].map((x) => x.toFixed(1));
  return `M${from} ${top}H${to}V${bottom}H${from}z`;
}

/** These ranges of time, shaded over the whole height. */
export function shade(kind, chart, ranges) {
  const at = across(chart);
  const d = ranges.map(([start, end]) => box(at(start), at(end))).join("");
  return d ? h("path", { class: kind, d }) : null;
}

/** A feature's readings over the chart's span, with their `range`; or null if it had none. */
export function sensorPlot(chart, feature, expected) {
  const { start, step, traces } = chart.plots;
  const trace = new Map(traces).get(feature);
  if (!trace?.mean.some((value) => value !== null)) return null;
  const at = across(chart);
  const x = (index) => at(start + (index + 0.5) * step);
  const [from, to] = extent(chart);
  const isShown = (index) => expected.times[index] >= from && expected.times[index] <= to;
  const wanted = (new Map(expected?.traces).get(feature) ?? []).map((v, n) =>
    isShown(n) ? v : null,
  );
  const range = scale(trace.least, trace.greatest, wanted);
  const paths = [
    shade("outage", chart, chart.outages),
    h("path.spread", { d: band(trace.least, trace.greatest, x, range.y) }),
    h("path.expected", { d: line(wanted, (index) => at(expected.times[index]), range.y) }),
    h("path.seen", { d: line(trace.mean, x, range.y) }),
  ];
  return { range, paths };
}
