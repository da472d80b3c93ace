// The panel that labels the present, says what to teach next, and amends what was taught.

import { classEditor, sentLabels } from "./amend.js";
import { h } from "./dom.js";
import { expectedScore } from "./expected.js";
import { answer, count, span, timeOf } from "./format.js";
import { currentTask, whyNoReadings } from "./status.js";
import { bar, empty, heading, icon, name } from "./widgets.js";

const LIMITS = [60, 600, 3600]; // seconds after which a running label ends by itself
const DEFAULT_LIMIT = 600;

export function labelField(numeric, attributes) {
  const kind = numeric ? { type: "number", step: "any" } : { maxlength: 200 };
  return h("input", { name: "value", required: true, autocomplete: "off", ...kind, ...attributes });
}

/** It is keyed by task, so that nothing typed for one is sent to another. */
export function teach(state) {
  const { teaching } = state;
  return [
    heading("Teach", h("span.muted", `${count(teaching.frames, "frame")} in memory`)),
    h(
      "div.stack",
      { "data-key": teaching.task },
      controls(state),
      expectedScore(state),
      classEditor(teaching),
      !teaching.source && sentLabels(state),
    ),
  ];
}

function controls(state) {
  const { teaching } = state;
  if (teaching.source)
    return empty(["This task takes its labels from ", name(teaching.source), "."]);
  if (teaching.paused) return empty("Learning is paused. To go on: iobt-edge ctl resume");
  return [
    status(state),
    !teaching.numeric && classButtons(teaching, currentTask(state).running),
    teaching.numeric ? numberForm() : classForm(),
    limit(state.site),
  ];
}

function status(state) {
  const { numeric, classes } = state.teaching;
  const { prediction, confidence, running } = currentTask(state);
  const box = (kind, ...content) => h("div.status", { class: kind, "data-key": "status" }, content);
  const warning = (text) => box("wanted", icon("warning"), h("p", text));
  if (running) return box(whyNotStored(state) ? "running wanted" : "running", runningLabel(state));
  if (whyNoReadings(state))
    return warning("No readings are coming, so there is nothing to label now.");
  if (prediction !== null && confidence < state.site.unsure) {
    return warning("It is unsure. A label would help now.");
  }
  const usual = `${classes.length ? "Press" : "Name"} what is happening, to label from now until you stop.`;
  return box(null, h("p.muted", numeric ? "Enter the true number as it is now." : usual));
}

function whyNotStored(state) {
  if (whyNoReadings(state)) return "Waiting for readings to label as ";
  return state.site.store_error && "Cannot save the frames labelled as ";
}

function runningLabel(state) {
  const { task, running } = currentTask(state);
  const end =
    running.until === null // JSON has no infinity
      ? "until it is stopped"
      : `ends at ${timeOf(running.until, state.clock)}, in ${span(running.until - state.clock.now)}`;
  return [
    h(
      "p",
      h("b", whyNotStored(state) || "Labelling as ", name(answer(running.value))),
      h("span", `${count(running.frames, "frame")} so far; ${end}`),
    ),
    h("button.primary", { "data-command": "stop", value: task }, "Stop"),
  ];
}

/** A button only ever starts its class, so pressing it twice is the same as once. */
function classButtons({ classes }, running) {
  const most = Math.max(...classes.map(([, frames]) => frames));
  const button = ([label, frames]) => {
    const attributes = { "data-command": "start", "data-key": label, value: label };
    return h(
      "button",
      { ...attributes, "aria-pressed": String(running?.value === label) },
      name(label),
      h("span.muted", count(frames, "frame")),
      bar(frames / most),
    );
  };
  return h("div.classes", { "data-key": "classes" }, classes.map(button));
}

function classForm() {
  return h(
    "form.inline",
    labelField(false, { placeholder: "New class", "aria-label": "New class" }),
    h("button", { "data-command": "addClass" }, "Add and start"),
  );
}

function numberForm() {
  return h(
    "form.inline",
    labelField(true, { placeholder: "Number", "aria-label": "True number" }),
    h("button", { "data-command": "labelNow" }, "Label now"),
    h("button", { "data-command": "hold" }, "Hold"),
  );
}

function limit({ max_label_duration: cap }) {
  const limits = [...LIMITS.filter((seconds) => seconds < cap), cap];
  const option = (value) =>
    h("option", { value, selected: value === Math.min(DEFAULT_LIMIT, cap) }, span(value));
  return h(
    "label.note",
    "A running label ends after ",
    h("select", { id: "limit" }, limits.map(option)),
    " at most, with or without this page.",
  );
}
