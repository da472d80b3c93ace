// The notices above the panels: what is wrong, what is running unseen, and what to do next.

import { h } from "./dom.js";
import { answer, count, sentence, span, timeOf } from "./format.js";
import { currentTask, whyNoReadings } from "./status.js";
import { icon, name, sensorNames } from "./widgets.js";

const TROUBLES = {
  connecting: ["Connecting", "What you see is out of date until the daemon answers."],
  unreachable: ["The daemon does not answer", "What you see is out of date. Trying again."],
  busy: ["Too many pages are open", "Close one elsewhere. Trying again."],
  locked: ["This link no longer works", "The key was rotated. For a new link: iobt-edge ctl page"],
};

// By the cause of an outage, a title and some advice.
const OUTAGES = {
  connecting: ["Connecting to the broker", ""],
  login_refused: [
    "The broker refused the login",
    "Check the user and password that the daemon has.",
  ],
  unreachable: [
    "The broker cannot be used",
    "Check that it runs, and the daemon's address for it.",
  ],
  lost: ["The connection to the broker was lost", ""],
  displaced: ["Another client takes this node's connection", ""],
  frozen: ["The broker does not answer", ""],
};

const code = (text) => h("code", text);

function notice(kind, title, text, button) {
  const words = h("div", h("h2", title), h("p", text));
  return h("div.notice", { "data-state": kind }, icon(kind), words, button);
}

export function notices(state) {
  if (state.trouble) return trouble(state.trouble);
  const { site, clock, teaching } = state;
  const failure = (title, error) => error && notice("warning", title, `${sentence(error)}.`);
  return [
    site.outage && outage(site, clock),
    alarms(state),
    failure("Labels are not being saved", site.store_error),
    failure("History is not being saved", site.history_error),
    state.tasks.map((each) => each.task !== teaching.task && each.running && running(each, clock)),
    !site.outage && nextStep(state),
    state.unfamiliar && unfamiliar(state.unfamiliar, clock),
  ];
}

function trouble({ cause, error }) {
  const [title, text] = TROUBLES[cause] ?? ["The page was refused", `${sentence(error)}.`];
  return notice(cause === "connecting" ? "note" : "warning", title, text);
}

function outage({ outage: { cause, reason, since }, broker }, clock) {
  const [title, advice] = OUTAGES[cause];
  return notice("warning", title, [
    `No readings have come since ${timeOf(since, clock)}. `,
    reason && `${sentence(reason)}. `,
    ["The daemon keeps trying ", code(broker), `. ${advice}`],
  ]);
}

/** Each raised alarm has a notice. Those that cannot be checked share one. */
function alarms({ alarms, clock }) {
  const raised = ({ name: title, task, since, condition, reason }) =>
    notice(
      "alarm",
      ["Alarm: ", name(title)],
      [
        `Raised at ${timeOf(since, clock)}, ${span(clock.now - since)} ago, as `,
        [name(task), ` was ${condition}.`],
        reason && ` It cannot be checked now: ${reason}.`,
      ],
    );
  const unchecked = ({ name: title, reason }) => h("span.line", h("b", name(title)), `: ${reason}`);
  const { raised: on = [], unknown = [] } = Object.groupBy(alarms, ({ state }) => state);
  const title = `${count(unknown.length, "alarm")} cannot be checked`;
  return [on.map(raised), unknown.length > 0 && notice("note", title, unknown.map(unchecked))];
}

function running({ task, running: { value, until } }, clock) {
  return notice(
    "note",
    ["A label is running on ", name(task)],
    ["It holds ", h("b", name(answer(value))), ` until ${until === null ? "it is stopped" : timeOf(until, clock)}.`],
    h("button", { "data-command": "stop", value: task, "aria-label": `Stop ${task}` }, "Stop"),
  );
}

function unfamiliar({ sensors, since }, clock) {
  return notice("note", "The site is in an unfamiliar state", [
    `Since ${timeOf(since, clock)}, several sensors have had unusual readings: `,
    sensorNames(sensors, "unfamiliar"),
    ". None is blamed. If you know what is happening, label it.",
  ]);
}

function nextStep(state) {
  const { site, summary, teaching, simulation } = state;
  if (whyNoReadings(state)) return noReadings(site, summary);
  const taught = teaching.frames || teaching.source || currentTask(state).running;
  if (taught || simulation) return null;
  const first = teaching.numeric ? "enter the true number now" : "name what is happening now";
  return notice("note", "No labels yet", [
    `Readings are coming from ${count(summary.reporting, "sensor")}. Under Teach, ${first}, `,
    "and again when it changes. Or publish labels to ",
    code(site.labels + teaching.task),
    ".",
  ]);
}

function noReadings({ readings, refused }, summary) {
  const native = !summary.count && readings.find((filter) => /^[\w.-]+\/#$/.test(filter));
  const [kind, title] = summary.count
    ? ["warning", "No sensor is reporting"]
    : ["note", "No sensors yet"];
  return notice(kind, title, [
    "The broker is there, but no usable readings are coming on ",
    readings.map((filter, index) => [index > 0 && ", ", code(filter)]),
    ".",
    refused.length > 0 && ` Messages came, but were refused (${refused.join(", ")}); see the log.`,
    native && [" Publish ", code('{"celsius": 21.5}'), " to ", code(native.replace("#", "hall"))],
    native ? ", or see what your devices send with " : " Try ",
    [code("iobt-edge sniff"), "."],
  ]);
}
