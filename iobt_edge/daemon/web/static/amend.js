// Amending what was taught: the classes, and the labels that were sent.

import { h } from "./dom.js";
import { answer, count, interval, timeOf } from "./format.js";
import { name, unread } from "./widgets.js";

const MAX_LISTED = 1000; // as the daemon allows

/** With no classes it is only hidden, so that it is still open once a task has been rebuilt. */
export function classEditor({ classes }) {
  const option = ([label]) => h("option", { value: label, "data-key": label }, label);
  const newName = { name: "value", required: true, maxlength: 200, autocomplete: "off" };
  return h(
    "details",
    { "data-key": "edit", hidden: !classes.length },
    h("summary", "Rename, merge or delete a class"),
    h(
      "form.stack",
      h("select", { name: "class", "aria-label": "Class to change" }, classes.map(option)),
      h("input", { ...newName, list: "known", placeholder: "New name", "aria-label": "New name" }),
      h("p.note", "Give the name of another class to merge the two."),
      h(
        "div.inline",
        h("button", { "data-command": "renameClass" }, "Rename"),
        h("button", { "data-command": "deleteClass", formnovalidate: true }, "Delete class"),
      ),
    ),
  );
}

/** They are read only while this is open. */
export function sentLabels({ messages, teaching, clock }) {
  return h(
    "details",
    { id: "messages", "data-key": "messages" },
    h("summary", "Labels that were sent"),
    messages?.task === teaching.task ? list(messages, clock) : unread(messages),
  );
}

function list({ task, total, records }, clock) {
  const row = ({ sent, via, value, frames, taken_back, start, end }) => {
    const undo = taken_back === frames;
    const fields = JSON.stringify({ task, start: sent, end: sent, sent: true, undo });
    const lost = undo
      ? ", taken back"
      : taken_back > 0 && `, ${taken_back.toLocaleString()} taken back`;
    return h(
      "li",
      { "data-key": `${sent} ${value}`, class: undo && "muted" },
      h(
        "div",
        h("p", h("b", name(answer(value))), ` · ${count(frames, "frame")}`, lost),
        h("p.note", `${interval(start, end, clock)} · via ${via} at ${timeOf(sent, clock)}`),
      ),
      h("button", { "data-command": "takeBack", value: fields }, undo ? "Put back" : "Take back"),
    );
  };
  const next = Math.min(3 * records.length, total, MAX_LISTED);
  const more = { "data-action": "messages", value: next };
  return [
    total ? h("ol.sent", records.map(row)) : h("p.muted", "None."),
    next > records.length &&
      h("button.quiet", more, `and ${count(total - records.length, "older one")}`),
  ];
}
