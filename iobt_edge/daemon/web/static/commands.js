// The command that each button sends.
//
// Each takes the page's state and the button, and returns one of:
//   nothing                                the page itself shows what happened
//   { text, undo? }                        a message, and a function that reverses the command
//   { question, detail, verb, confirm }    nothing has changed yet; `confirm` goes ahead

import { post } from "./api.js";
import { count, interval, plain, timeOf } from "./format.js";
import { whyNoReadings } from "./status.js";

const MAX_GAPS = 3; // that a message names
const CLOCK_SLACK = 2; // seconds by which a To time may be ahead, and mean the present

const send = (command, fields) => post(`command/${command}`, fields);
const field = (button, name = "value") => button.form.elements[name];

async function start({ teaching: { task } }, value) {
  await send("label", { task, value, for: Number(document.getElementById("limit").value) });
}

async function decide(command, sensor, done) {
  const { saved } = await send(command, { sensor });
  const unsaved = saved ? "" : ", but the disk failed, so that is not saved yet";
  return { text: `${plain(sensor)} ${done}${unsaved}` };
}

function pastRange({ range, clock }) {
  if (!range) throw new Error("give both times, with the earlier first");
  if (range[1] > clock.now + CLOCK_SLACK) {
    throw new Error(`the To time is still to come. The gateway's is ${timeOf(clock.now, clock)}`);
  }
  const [start, end] = range.map((time) => Math.min(time, clock.now));
  return { start, end };
}

/** Send a label under an id of its own, by which its undo finds it. */
async function labelUndoably(task, fields) {
  const id = `page-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(36)}`;
  const result = await send("label", { task, label_id: id, ...fields });
  const undo = async () => {
    const { labels } = await send("labels", { task, limit: 1000 });
    const sent = labels.find(({ label_id }) => label_id === id)?.sent;
    if (!sent) throw new Error("that label left no frames to take back");
    return takeBack({ task, start: sent, end: sent, sent: true });
  };
  return { ...result, undo };
}

function gapsIn(missing, clock) {
  if (!missing.length) return "";
  const named = missing.slice(0, MAX_GAPS).map(({ start, end }) => interval(start, end, clock));
  const more = missing.length > MAX_GAPS ? `, or in ${missing.length - MAX_GAPS} later gaps` : "";
  return ` There were no readings from ${named.join(", from ")}${more}.`;
}

/** Take labels back or, with `undo` among the fields, let them count again. */
async function takeBack(fields) {
  const { frames, end } = await send("take-back", fields);
  return {
    text: `${fields.undo ? "Put" : "Took"} back the labels of ${count(frames, "frame")}`,
    undo: frames > 0 && (() => takeBack({ ...fields, end, undo: !fields.undo })),
  };
}

/** An undo that goes back to the snapshot which a command took first. */
const restoring = (task, snapshot) => async () => {
  await send("restore", { task, name: snapshot });
  return { text: "Undone" };
};

/** Only the daemon's answer tells whether the new name was taken, and so two classes merged. */
async function rename(task, old, name) {
  const { undo: snapshot } = await send("rename-class", { task, old, new: name });
  if (snapshot) return { text: `Merged ${old} into ${name}`, undo: restoring(task, snapshot) };
  return { text: `Renamed ${old} to ${name}`, undo: () => rename(task, name, old) };
}

async function forget(task, name) {
  const { undo: snapshot } = await send("forget-class", { task, name });
  return { text: `Deleted ${name}`, undo: restoring(task, snapshot) };
}

const framesOf = ({ classes }, name) => count(new Map(classes).get(name), "frame");

export const commands = {
  confirm: ({ question }) => question.confirm(),
  undo: ({ toast }) => toast.undo(),

  start: (state, { value }) => start(state, value),
  hold: (state, button) => start(state, field(button).value),
  async addClass(state, button) {
    await start(state, field(button).value);
    field(button).value = "";
  },
  async stop(_, { value: task }) {
    await send("label", { task, value: null });
  },
  async labelNow(state, button) {
    if (whyNoReadings(state)) throw new Error("no readings are coming, so there is none to label");
    const { value } = field(button);
    const { undo } = await labelUndoably(state.teaching.task, { value });
    return { text: `Labelled the present frame as ${value}`, undo };
  },

  async labelRange(state, button) {
    const fields = { value: field(button).value, ...pastRange(state) };
    const { frames, missing, undo } = await labelUndoably(state.teaching.task, fields);
    const text = `Labelled ${count(frames, "frame")} as ${fields.value}.`;
    return { text: text + gapsIn(missing, state.clock), undo };
  },
  async unlabelRange(state) {
    const fields = { task: state.teaching.task, ...pastRange(state) };
    const { frames, total } = await send("take-back", { ...fields, dry_run: true });
    if (!frames) return { text: "No frame in that range has a label" };
    return {
      question: `Unlabel ${frames.toLocaleString()} of ${count(total, "labelled frame")}?`,
      detail: `The range is ${interval(fields.start, fields.end, state.clock, true)}.`,
      verb: "Unlabel",
      confirm: () => takeBack(fields),
    };
  },
  takeBack: (_, { value }) => takeBack(JSON.parse(value)),

  renameClass({ teaching }, button) {
    const [old, name] = [field(button, "class").value, field(button).value.trim()];
    if (name === old) throw new Error("that is its name already");
    field(button).value = "";
    const confirm = () => rename(teaching.task, old, name);
    if (!new Map(teaching.classes).has(name)) return confirm();
    return {
      question: `Merge ${old} into ${name}?`,
      detail: `Its ${framesOf(teaching, old)} in memory become ${name}. A snapshot is taken first.`,
      verb: "Merge",
      confirm,
    };
  },
  deleteClass({ teaching }, button) {
    const name = field(button, "class").value;
    return {
      question: `Delete the class ${name}?`,
      detail: `It has ${framesOf(teaching, name)} in memory. A snapshot is taken first.`,
      verb: "Delete",
      confirm: () => forget(teaching.task, name),
    };
  },

  quarantine: (_, { value }) => decide("quarantine", value, "quarantined"),
  release: (_, { value }) => decide("release", value, "released"),
  async fault(_, { name, value }) {
    await post("fault", { sensor: name, fault: value || null });
    return {
      text: value ? `Broke ${name}: ${value}. Nobody has told the daemon` : `Mended ${name}`,
    };
  },
};
