// The events of the span that the chart shows, latest first.

import { h } from "./dom.js";
import { count, interval, plain, timeOf } from "./format.js";
import { spanName } from "./history.js";
import { empty, heading, icon, name, sensor, unread } from "./widgets.js";

const MAX_NAMED = 3; // sensors of one entry; the rest are shown on request

export function timeline(state) {
  const { timeline, clock } = state;
  if (!timeline?.entries) return [heading("Timeline"), unread(timeline)];
  const { entries, more, span, end } = timeline;
  const scope = `${spanName(span).toLowerCase()} up to ${end ? timeOf(end, clock) : "now"}`;
  const title = heading("Timeline", h("span.muted", scope));
  if (!entries.length) return [title, empty("Nothing happened in this span.")];
  const item = (entry) => {
    const { sign, title, detail, extra } = KINDS[entry.kind](entry, state);
    return h(
      "li",
      { "data-key": `${entry.kind} ${entry.subjects[0]} ${Math.round(entry.time)}` },
      icon(sign ?? "note"),
      h("p", h("time.muted", timeOf(entry.time, clock)), title),
      detail && h("p.muted", detail),
      extra,
    );
  };
  const older = more && h("li.muted.older", "For older events, show an earlier part of the chart.");
  const list = { tabindex: 0, "aria-label": "Events, latest first" };
  return [title, h("ol.events", list, entries.map(item), older)];
}

const listed = (sensors) => sensors.map((each, index) => [index > 0 && ", ", sensor(each)]);

function unnamed(sensors) {
  const rest = sensors.slice(MAX_NAMED);
  return rest.length > 0 && h("details", h("summary", `and ${rest.length} more`), listed(rest));
}

const ofTask = (task, { tasks }) => tasks.length > 1 && [" of ", name(task)];

function ofSensor({ subjects, details: { state, reason, onset }, time }, { clock }) {
  return {
    sign: state,
    title: [
      h("b", listed(subjects.slice(0, MAX_NAMED))),
      state === "probation" ? " on " : " ",
      state,
    ],
    detail: reason && [reason, onset < time - 1 && `; from about ${timeOf(onset, clock)}`],
    extra: unnamed(subjects),
  };
}

/** By the kind of an entry, a function for its icon's `sign`, `title`, `detail` and `extra`. */
const KINDS = {
  sensor: ofSensor,
  suspicion: ofSensor,
  alarm: ({ subjects: [alarm], details: { state, condition, reason } }) => ({
    sign: { raised: "alarm", clear: "trusted" }[state],
    title: [h("b", "Alarm ", name(alarm)), ` ${state}`],
    detail: reason ?? condition,
  }),
  site: ({ details: { state, sensors } }) => ({
    title: [h("b", "Site"), ` ${state}`],
    detail: sensors.length > 0 && ["as shown by ", listed(sensors.slice(0, MAX_NAMED))],
    extra: unnamed(sensors),
  }),
  members: ({ subjects: [task], details: { members, tolerates } }, state) => ({
    title: [h("b", "Members"), ofTask(task, state)],
    detail: `${members} now vote, tolerates ${tolerates}`,
  }),
  forgetting: ({ subjects: [task], details: { frames } }, state) => ({
    title: [h("b", "Labels"), ofTask(task, state)],
    detail: `forgot ${count(frames, "frame")} that newer labels contradict`,
  }),
  outage: ({ details: { state, reason } }) => ({
    sign: state === "online" ? "trusted" : "absent",
    title: [h("b", "Broker"), ` ${state.replaceAll("_", " ")}`],
    detail: reason,
  }),
  start: ({ details: { after, since } }, { clock }) => ({
    sign: after === "crash" ? "warning" : null,
    title: [
      h("b", "Daemon"),
      after === "crash" ? " started after a crash or a power cut" : " started",
    ],
    detail: since && `nothing was recorded from ${timeOf(since, clock)}`,
  }),
  stop: () => ({ title: [h("b", "Daemon"), " stopped"] }),
  command({ subjects: [command], details }, state) {
    if (command === "take-back") return takenBack(details, state);
    const given = Object.entries(details.arguments).map(
      ([key, value]) => `${key} ${plain(`${value}`)}`,
    );
    const undo = typeof details.undo === "string" && `snapshot before it: ${details.undo}`;
    return {
      title: [h("b", "Command"), ` ${command}`],
      detail: [...given, undo].filter(Boolean).join(", "),
    };
  },
};

function takenBack({ arguments: fields, frames }, state) {
  const { task = "default", start, end, sent, undo } = fields;
  const range = sent ? `sent at ${timeOf(start, state.clock)}` : interval(start, end, state.clock);
  const again = { "data-command": "takeBack", value: JSON.stringify({ ...fields, undo: true }) };
  return {
    title: [h("b", "Labels"), ofTask(task, state), undo ? " put back" : " taken back"],
    detail: `${count(frames, "frame")}, ${range}`,
    extra: !undo && frames > 0 && h("p", h("button.quiet", again, "Put them back")),
  };
}
