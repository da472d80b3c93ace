// Small elements that several panels share. None relies on colour alone.

import { h } from "./dom.js";
import { plain } from "./format.js";

// Each is drawn within a circle, on a 16 by 16 grid.
const GLYPHS = {
  trusted: "M5 8.2l2.1 2.1L11 6.2",
  probation: "M8 4.8V8l2.2 1.4",
  suspect: "M4.8 8.6q1.6-2.6 3.2-.6t3.2-.6",
  quarantined: "M5.6 5.6l4.8 4.8M10.4 5.6l-4.8 4.8",
  absent: "M3.6 12.4l8.8-8.8",
  off: "M5 8h6",
  warning: "M8 4.6v4M8 11.2v.1",
  note: "M8 7.4v4M8 4.8v.1",
};
const CIRCLE = "M8 1.5a6.5 6.5 0 1 0 .01 0z";

export function icon(state) {
  const path = h("path", { d: CIRCLE + (GLYPHS[state] ?? GLYPHS.note) });
  return h("svg.icon", { viewBox: "0 0 16 16", "data-state": state, "aria-hidden": "true" }, path);
}

/** An icon with no text beside it, labelled for screen readers. */
export const sign = (state) =>
  h("span.badge", { role: "img", "aria-label": state, title: state }, icon(state));

/** The style of a sensor. A suspect is shown quietly, unless it has a gross fault. */
export const styleOf = ({ state, problem }) => (state === "suspect" && problem ? "warning" : state);
export const badge = (item) =>
  h("span.badge", { "data-state": styleOf(item) }, icon(styleOf(item)), item.state);
export const name = (text) => h("span.name", { title: text }, text);
export const sensor = (encoded) => name(plain(encoded));
export const heading = (title, ...rest) => h("div.heading", h("h2", title), rest);
export const empty = (text) => h("p.empty", text);

/** A share from 0 to 1. Put its figure beside it: a screen reader skips the bar. */
export function bar(share, kind = "") {
  const width = `${(100 * Math.min(Math.max(share, 0), 1)).toFixed(1)}%`;
  const fill = h("rect", { width, height: "100%" });
  return h("svg.bar", { class: kind, "aria-hidden": "true" }, fill);
}

/** One of several choices. It sets `key` in the view. */
export function choice(view, key, value, ...content) {
  const pressed = String(view[key] === value);
  const attributes = { "data-action": "view", "data-key": value, name: key, value };
  return h("button", { ...attributes, "aria-pressed": pressed }, content);
}

/** A drawing on a 1000 by 100 grid, stretched to its box. */
export function plot(description, ...paths) {
  const box = { viewBox: "0 0 1000 100", preserveAspectRatio: "none" };
  return h("svg.plot", { ...box, role: "img", "aria-label": description }, paths);
}

/** The height on that grid of each value, given all that must fit; and their range. */
export function scale(...series) {
  const values = series.flat().filter((value) => value != null);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  return { low, high, y: (value) => (high > low ? 94 - (88 * (value - low)) / (high - low) : 50) };
}

/** Runs of neighbouring indices for which `holds`, each as [first, last]. */
export function runs(values, holds = (value) => value != null) {
  const found = [];
  values.forEach((value, index) => {
    if (!holds(value)) return;
    if (found.at(-1)?.[1] === index - 1) found.at(-1)[1] = index;
    else found.push([index, index]);
  });
  return found;
}

/** A path through the values, broken where one is missing. A lone value is a dot. */
export function line(values, x, y) {
  const step = (value, index) => {
    if (value == null) return "";
    const point = `${x(index).toFixed(1)} ${y(value).toFixed(1)}`;
    return values[index - 1] == null ? `M${point}h0` : `L${point}`;
  };
  return values.map(step).join("");
}

/** The area between two series. */
export function band(lows, highs, x, y) {
  const outline = ([first, last]) => {
    const edge = (values) =>
      values.slice(first, last + 1).map((v, n) => `${x(first + n).toFixed(1)} ${y(v).toFixed(1)}`);
    return `M${[...edge(highs), ...edge(lows).reverse()].join("L")}z`;
  };
  return runs(highs).map(outline).join("");
}
