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
  alarm: "M8 4.6v4M8 11.2v.1",
  note: "M8 7.4v4M8 4.8v.1",
};
const CIRCLE = "M8 1.5a6.5 6.5 0 1 0 .01 0z";
const SHORT_NAME = 17; // characters that fit on a line anywhere
const NAMES_LENGTH = 72; // characters in a short list of sensors, which is about two lines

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

/** A name is never cut short. It wraps, by choice after a separator. */
export function name(text) {
  const parts = text.length > SHORT_NAME ? text.split(/(?<=[_/.])/) : [text];
  return h(
    "span.name",
    parts.map((part, index) => [index > 0 && h("wbr"), part]),
  );
}

export const sensor = (encoded) => name(plain(encoded));
export const heading = (title, ...rest) => h("div.heading", h("h2", title), rest);
export const empty = (text) => h("p.empty", text);

/** What stands in for a panel from disk until it has been read. */
export const unread = (panel) =>
  empty(panel?.error ? `It cannot be read: ${panel.error}.` : "Reading…");

/** A link to the list of sensors, under this filter. */
export const listLink = (filter, text) =>
  h("button.quiet", { "data-action": "list", value: filter }, text);

/** The first few sensors, and a link to them all under this filter. */
export function sensorNames(names, filter) {
  const fit = (_, index) => !index || names.slice(0, index + 1).join(", ").length <= NAMES_LENGTH;
  const named = names.filter(fit);
  const more = (names.length - named.length).toLocaleString();
  return [
    named.map((each, index) => [index > 0 && ", ", sensor(each)]),
    named.length < names.length && [" ", listLink(filter, `and ${more} more`)],
  ];
}

/** A share from 0 to 1. Put its figure beside it: a screen reader skips the bar. */
export function bar(share, kind = "") {
  const width = `${(100 * Math.min(Math.max(share || 0, 0), 1)).toFixed(1)}%`; // 0 / 0 is empty
  const fill = h("rect", { width, height: "100%" });
  return h("svg.bar", { class: kind, "aria-hidden": "true" }, fill);
}

/** One of several choices, which hands its value to this action. */
export function choice(action, value, chosen, ...content) {
  const attributes = { "data-action": action, "data-key": value, value };
  return h("button", { ...attributes, "aria-pressed": String(value === chosen) }, content);
}
