// The panel that labels the present or a past range.

import { h } from "./dom.js";
import { currentPrediction } from "./overview.js";
import { bar, empty, heading, icon, name } from "./widgets.js";
import { answer, count, percent, span, timeOfDay } from "./format.js";

const LIMITS = [60, 600, 3600]; // seconds after which a running label ends by itself
const DEFAULT_LIMIT = 600;

export function teach(state) {
  const { teaching } = state;
  const title = heading("Teach", h("span.muted", `${count(teaching.frames, "frame")} in memory`));
  if (teaching.source)
    return [title, empty(["This task takes its labels from ", name(teaching.source), "."])];
  if (teaching.paused) return [title, empty("Learning is paused. To go on: iobt-edge ctl resume")];
  return [
    title,
    status(state),
    !teaching.numeric && h("div.classes", { "data-key": "classes" }, classButtons(teaching)),
    teaching.numeric ? numberForm() : classForm(),
    limit(state.site),
    teaching.frames > 0 && hints(state),
    pastForm(teaching),
  ];
}

function status(state) {
  const { teaching, clock, site } = state;
  const { running, numeric, classes } = teaching;
  if (running) {
    const end = `ends at ${timeOfDay(running.until, clock)}, in ${span(running.until - clock.now)}`;
    return h(
      "div.status.running",
      h("p", h("b", "Labelling as ", name(answer(running.value))), h("span", end)),
      h("button.primary", { "data-action": "stop" }, "Stop"),
    );
  }
  const { prediction, confidence } = currentPrediction(state);
  if (prediction !== null && confidence < site.unsure) {
    return h("div.status.wanted", icon("warning"), h("p", "It is unsure. A label would help now."));
  }
  const usual = `${classes.length ? "Press" : "Name"} what is happening, to label from now until you stop.`;
  return h("div.status", h("p.muted", numeric ? "Enter the true number as it is now." : usual));
}

function classButtons({ classes, running }) {
  const most = Math.max(1, ...classes.map(([, frames]) => frames));
  return classes.map(([label, frames]) => {
    const pressed = running?.value === label;
    const action = { "data-action": pressed ? "stop" : "start", "data-key": label, value: label };
    return h(
      "button",
      { ...action, "aria-pressed": String(pressed) },
      name(label),
      h("span.muted", count(frames, "frame")),
      bar(frames / most),
    );
  });
}

const CLASS = { name: "value", required: true, maxlength: 200, autocomplete: "off" };
const NUMBER = { name: "value", required: true, type: "number", step: "any" };

function classForm() {
  return h(
    "form.inline",
    { "data-key": "class" },
    h("input", { ...CLASS, placeholder: "New class", "aria-label": "New class" }),
    h("button", { value: "addClass" }, "Add and start"),
  );
}

function numberForm() {
  return h(
    "form.inline",
    { "data-key": "number" },
    h("input", { ...NUMBER, placeholder: "Number", "aria-label": "True number" }),
    h("button", { value: "labelNow" }, "Label now"),
    h("button", { value: "hold" }, "Hold"),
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

function hints({ hints, clock }) {
  const hint = ({ start, end, confidence }) =>
    h(
      "button",
      { "data-action": "choose", "data-key": start, value: JSON.stringify([start, end]) },
      h("b", timeOfDay(start, clock)),
      h("span.muted", `${span(Math.max(end - start, 1))} · ${percent(confidence)}`),
    );
  return h(
    "div.hints",
    { "data-key": "hints" },
    h("h3", "Where a label would help most"),
    h(
      "div",
      hints.length
        ? hints.map(hint)
        : h("p.muted", "No unlabelled moment in the history is in doubt."),
    ),
  );
}

function pastForm({ numeric, classes }) {
  const moment = (text, name) =>
    h("label", text, h("input", { name, type: "datetime-local", step: 1, required: true }));
  const value = numeric ? NUMBER : { ...CLASS, list: "known" };
  return h(
    "details",
    { id: "past" },
    h("summary", "Label or unlabel a past range"),
    h(
      "form.past",
      h("p.note", "Drag across the history, or give the times."),
      moment("From", "start"),
      moment("To", "end"),
      h("label", numeric ? "Number" : "Class", h("input", value)),
      h(
        "datalist",
        { id: "known" },
        classes.map(([label]) => h("option", { value: label })),
      ),
      h(
        "div.inline",
        h("button.primary", { value: "labelRange" }, "Label range"),
        h("button", { value: "unlabelRange", formnovalidate: true }, "Unlabel range"),
      ),
    ),
  );
}
