// Under the chart: the moments that are offered for labelling, and the form for a past range.

import { h } from "./dom.js";
import { span, timeOf } from "./format.js";
import { labelField } from "./teach.js";

const WHY = { new: "not yet taught", unsure: "it was unsure" };

export const offeredMoments = ({ moments, teaching }) =>
  moments?.task === teaching.task ? moments.offered : [];

/** It is keyed by task, so that nothing typed for one is sent to another. */
export function labelPast(state) {
  const { task } = state.teaching;
  return h("div.label-past", { "data-key": task }, moments(state), rangeForm(state));
}

function moments(state) {
  const { moments, clock, range, teaching } = state;
  const offered = offeredMoments(state);
  const moment = ({ start, end, why }) => {
    const pressed = String(range?.[0] === start && range[1] === end);
    return h(
      "button",
      { "data-action": "choose", value: JSON.stringify([start, end]), "aria-pressed": pressed },
      h("b", timeOf(start, clock)),
      h("span.muted", `${span(Math.max(end - start, 1))} · ${WHY[why]}`),
    );
  };
  const whyNone = () => {
    if (moments?.task !== teaching.task) return moments?.error ?? "Looking through history…";
    if (!moments.steady) return "History has no steady stretch of readings yet.";
    return "No steady stretch was found that is unlike what is taught, or in doubt.";
  };
  return h(
    "div.moments",
    h("h3", "Where a label would help most"),
    h("div", offered.length ? offered.map(moment) : h("p.muted", whyNone())),
  );
}

function rangeForm({ teaching: { numeric, classes } }) {
  const time = (text, name) =>
    h("label", text, h("input", { name, type: "datetime-local", step: 1, required: true }));
  const known = classes.map(([label]) => h("option", { value: label }));
  return h(
    "form.past",
    h(
      "h3",
      "Label the past",
      h("span.note", " Press a moment, drag across the chart, or give the times."),
    ),
    time("From", "start"),
    time("To", "end"),
    h("label", numeric ? "Number" : "Class", labelField(numeric, { list: !numeric && "known" })),
    h("datalist", { id: "known" }, known),
    h(
      "div.inline",
      h("button.primary", { "data-command": "labelRange" }, "Label range"),
      h("button", { "data-command": "unlabelRange", formnovalidate: true }, "Unlabel range"),
    ),
  );
}
