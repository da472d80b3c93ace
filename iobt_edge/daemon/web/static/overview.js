// The top of the page: the prediction, the sensors that it relies on, and those that need a visit.

import { h } from "./dom.js";
import { badge, bar, choice, heading, icon, name, sensor, styleOf } from "./widgets.js";
import {
  answer,
  count,
  datedReason,
  number,
  percent,
  sentence,
  span,
  timeOfDay,
} from "./format.js";

const MAX_NAMED = 5; // of the sensors in use, or of those that show an unfamiliar state

const TROUBLES = {
  unreachable: ["The daemon does not answer", "What you see is out of date. Trying again."],
  busy: ["Too many pages are open", "Close one elsewhere. Trying again."],
  locked: ["This link no longer works", "The key was rotated. For a new link: iobt-edge ctl page"],
};

export const currentPrediction = ({ predictions, teaching }) =>
  predictions.find(({ task }) => task === teaching.task);

export function notices(state) {
  if (state.trouble) return notice("warning", ...TROUBLES[state.trouble]);
  const error = state.site?.store_error;
  return [
    state.site && nextStep(state),
    error && notice("warning", "Labels are not being saved", `${sentence(error)}.`),
    state.unfamiliar && unfamiliar(state.unfamiliar, state.clock),
  ];
}

function unfamiliar({ sensors, since }, clock) {
  const unnamed = sensors.length - MAX_NAMED;
  return notice("note", "The site is in an unfamiliar state", [
    `Since ${timeOfDay(since, clock)}, several sensors have had unusual readings: `,
    sensors.slice(0, MAX_NAMED).map((each, index) => [index > 0 && ", ", sensor(each)]),
    unnamed > 0 && ` and ${number(unnamed)} more`,
    ". None is blamed. If you know what is happening, label it.",
  ]);
}

function nextStep({ site, summary, teaching, simulation }) {
  if (!site.online) {
    const check = ". Check that it runs, and the address and password that the daemon was given.";
    return notice("warning", "No broker", ["The daemon keeps trying ", code(site.broker), check]);
  }
  if (!summary.count) {
    const native = site.readings.find((filter) => /^[\w.-]+\/#$/.test(filter));
    const refused = ` Messages came, but were refused (${site.refused.join(", ")}); see the log.`;
    return notice("note", "No sensors yet", [
      "The broker is there, but no readings have come on ",
      site.readings.map((filter, index) => [index > 0 && ", ", code(filter)]),
      ".",
      site.refused.length > 0 && refused,
      native && [" Publish ", code('{"celsius": 21.5}'), " to ", code(native.replace("#", "hall"))],
      native && ", or see what your devices send with ",
      native ? [code("iobt-edge sniff"), "."] : [" Try ", code("iobt-edge sniff"), "."],
    ]);
  }
  if (teaching.frames || teaching.source || teaching.running || simulation) return null;
  const first = teaching.numeric ? "enter the true number now" : "name what is happening now";
  return notice("note", "No labels yet", [
    `Readings are coming from ${count(summary.count, "sensor")}. Under Teach, ${first}, `,
    "and again when it changes. Or publish labels to ",
    code(site.labels + teaching.task),
    ".",
  ]);
}

const code = (text) => h("code", text);

function notice(kind, title, text) {
  return h(
    "div.notice",
    { "data-state": kind },
    icon(kind),
    h("div", h("h2", title), h("p", text)),
  );
}

export function tasks({ predictions, teaching }) {
  const tab = ({ task, prediction }) =>
    choice(teaching, "task", task, h("span.muted", task), name(answer(prediction) ?? "–"));
  return predictions.length > 1 && predictions.map(tab);
}

export function prediction(state) {
  const { prediction: value, confidence, interval, reason } = currentPrediction(state);
  if (value === null) {
    const why = h("p.muted", sentence(reason ?? "no frame has closed yet"));
    return [heading("Prediction"), h("p.big.muted", "None"), why];
  }
  const unsure = confidence < state.site.unsure;
  const range = interval && `likely ${number(interval[0])} to ${number(interval[1])}`;
  return [
    heading("Prediction", range && h("span.muted", range)),
    h("p.big", name(answer(value))),
    h(
      "p.confidence",
      bar(confidence, unsure ? "unsure" : "accent"),
      h("span", h("b", percent(confidence)), " confidence"),
    ),
    h("p.muted.reason", { title: reason }, reason && sentence(reason)),
  ];
}

export function reliance({ ensemble }) {
  const { tolerates, shortfall, slots } = ensemble;
  const used = ensemble.sensors.filter(({ used }) => used);
  if (!used.length) {
    const why = h("p.muted", "It chooses sensors once it has labels, and readings that it trusts.");
    return [heading("Relies on"), h("p.big.muted", "Nothing"), why];
  }
  const share = ({ name }) =>
    slots.reduce((sum, { empty, member }) => {
      return sum + (!empty && member.sensors.includes(name) ? member.weight : 0);
    }, 0);
  const most = used.toSorted((a, b) => share(b) - share(a)).slice(0, MAX_NAMED);
  const tolerance = tolerates ? `Tolerates the loss of any ${tolerates}` : "Tolerates no loss";
  return [
    heading("Relies on"),
    h("p.big", count(used.length, "sensor")),
    h("p.finding", icon(shortfall || !tolerates ? "warning" : "trusted"), h("b", tolerance)),
    h(
      "p.muted.names",
      used.length > MAX_NAMED && "Most of all ",
      most.map(({ name }, index) => [index > 0 && ", ", sensor(name)]),
    ),
  ];
}

export function visits({ summary, clock, site }) {
  const { troubled, worst } = summary;
  if (!summary.count || (!site.online && !troubled)) {
    const why = site.online ? "No sensor has reported." : "No readings can come without a broker.";
    return [heading("Needs a visit"), h("p.big.muted", "Unknown"), h("p.muted", why)];
  }
  if (!troubled) {
    const fine = `No fault found in ${count(summary.count, "sensor")}`;
    return [heading("Needs a visit"), h("p.big", "None"), h("p.finding", icon("trusted"), fine)];
  }
  const [first, ...others] = worst;
  const unnamed = troubled - worst.length;
  const all = { "data-action": "troubled" };
  return [
    heading(
      "Needs a visit",
      h("button.quiet", all, troubled > 1 ? `See all ${troubled}` : "See it"),
    ),
    h("p.big", { "data-state": styleOf(first) }, sensor(first.name)),
    h("p.finding", badge(first), h("span.muted", `for ${span(clock.now - first.since)}`)),
    others.length
      ? h(
          "p.names",
          "Also ",
          others.map(({ name }, index) => [index > 0 && ", ", sensor(name)]),
          unnamed > 0 && ` and ${unnamed.toLocaleString()} more`,
        )
      : h("p.muted.names", { title: first.reason }, datedReason(first, clock)),
  ];
}
