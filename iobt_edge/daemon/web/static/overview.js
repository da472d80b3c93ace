// The top of the page: the prediction, the sensors that it relies on, and those that need a visit.

import { h } from "./dom.js";
import { answer, count, number, percent, sentence, span, timeOf } from "./format.js";
import { currentTask, whyNoReadings, whyOutdated } from "./status.js";
import {
  badge,
  bar,
  choice,
  heading,
  icon,
  listLink,
  name,
  sensor,
  sensorNames,
  styleOf,
} from "./widgets.js";

const LONG_NAME = 18; // characters, beyond which a headline is set smaller

const widthOf = (interval) => (interval ? interval[1] - interval[0] : 0);

export function tasks(state) {
  const outdated = whyOutdated(state);
  const tab = ({ task, prediction, interval, running }) => {
    const latest = (outdated ? null : answer(prediction, widthOf(interval))) ?? "–";
    const below = h("span.latest", running ? "● labelling" : latest);
    return choice("task", task, state.teaching.task, name(task), below);
  };
  return state.tasks.length > 1 && state.tasks.map(tab);
}

export function prediction(state) {
  const { prediction: value, confidence, interval, reason } = currentTask(state);
  // It takes the room of the longest class, so that nothing below moves as the class changes.
  const [longest] = state.teaching.classes
    .map(([each]) => each)
    .sort((a, b) => b.length - a.length);
  const size = { "data-longest": longest, class: longest?.length > LONG_NAME && "long" };
  const show = (text) => (value === null ? "None" : name(answer(text, widthOf(interval))));
  const outdated = whyOutdated(state);
  if (value === null || outdated) {
    const why =
      value === null
        ? (reason ?? "no frame has closed yet")
        : `${outdated}, so it may be wrong now`;
    return [
      heading(value === null ? "Prediction" : "Last prediction"),
      h("p.big.muted", size, h("span", show(value))),
      h("p.muted.reason", `${sentence(why)}.`),
    ];
  }
  const range = interval?.map((bound) => number(bound, widthOf(interval))).join(" to ");
  return [
    heading("Prediction", range && h("span.muted", `likely ${range}`)),
    h("p.big", size, show(value)),
    h(
      "p.confidence",
      bar(confidence, confidence < state.site.unsure ? "unsure" : "accent"),
      h("span", h("b", percent(confidence)), " confidence"),
    ),
    h("p.muted.reason", reason && sentence(reason)),
  ];
}

export function reliance({ ensemble }) {
  const { tolerates, shortfall, slots } = ensemble;
  const used = ensemble.sensors.filter(({ used }) => used).map(({ name }) => name);
  if (!used.length) {
    const why = h("p.muted", "It chooses sensors once it has labels, and readings that it trusts.");
    return [heading("Relies on"), h("p.big.muted", "Nothing"), why];
  }
  const share = (name) =>
    slots.reduce((sum, { empty, member }) => {
      return sum + (!empty && member.sensors.includes(name) ? member.weight : 0);
    }, 0);
  used.sort((a, b) => share(b) - share(a));
  const tolerance = tolerates ? `Tolerates the loss of any ${tolerates}` : "Tolerates no loss";
  return [
    heading("Relies on"),
    h("p.big", count(used.length, "sensor")),
    h("p.finding", icon(shortfall || !tolerates ? "warning" : "trusted"), h("b", tolerance)),
    h("p.muted.names", sensorNames(used, "used")),
  ];
}

export function visits(state) {
  const { troubled, worst } = state.summary;
  if (!troubled) return [heading("Needs a visit"), noFault(state)];
  const item = (each) =>
    h(
      "li",
      { "data-key": each.name },
      troubled > 1 && h("b", sensor(each.name)),
      h("p.finding", badge(each), h("span.muted", `for ${span(state.clock.now - each.since)}`)),
      h("p.muted", `${timeOf(each.since, state.clock)} · ${each.reason}`),
    );
  const [first] = worst;
  const size = { class: troubled === 1 && first.name.length > LONG_NAME && "long" };
  const headline = troubled > 1 ? count(troubled, "sensor") : sensor(first.name);
  const unnamed = troubled - worst.length;
  return [
    heading("Needs a visit", listLink("troubled", troubled > 1 ? "See all" : "See it")),
    h("p.big", { ...size, "data-state": styleOf(first) }, headline),
    h("ul.troubled", worst.map(item)),
    unnamed > 0 && h("p", listLink("troubled", `and ${unnamed.toLocaleString()} more`)),
  ];
}

/** Only a sensor that reports can be found sound. */
function noFault(state) {
  const { site, summary } = state;
  if (whyNoReadings(state)) {
    const why = site.outage ? "No readings can come without the broker" : "No sensor is reporting";
    return [h("p.big.muted", "Unknown"), h("p.muted", `${why}, so none can be checked.`)];
  }
  const silent = summary.count - summary.reporting;
  return [
    h("p.big", "None"),
    h("p.finding", icon("trusted"), `No fault found in ${count(summary.reporting, "sensor")}`),
    silent > 0 && h("p.muted", `No current reading from ${count(silent, "other")}.`),
  ];
}
