// The command that each button sends.
//
// Each takes the page's state and the button, and returns one of:
//   nothing                                the page itself shows what happened
//   { text, undo? }                        a message, and a function that reverses the command
//   { question, detail, verb, confirm }    nothing has changed yet; `confirm` goes ahead

import { post } from "./api.js";
import { count, interval, plain, timeOf } from "./format.js";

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

/** Send a command that takes a snapshot first, to which its undo goes back. */
async function withSnapshot(command, fields, text) {
  const { undo: name } = await send(command, fields);
  const undo = async () => {
    await send("restore", { task: fields.task, name });
    return { text: "Undone" };
  };
  return { text, undo };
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
  async labelNow({ teaching }, button) {
    const { value } = field(button);
    const { undo } = await labelUndoably(teaching.task, { value });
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

  async renameClass({ teaching }, button) {
    const [old, name] = [field(button, "class").value, field(button).value.trim()];
    const fields = { task: teaching.task, old, new: name };
    if (name === old) throw new Error("that is its name already");
    field(button).value = "";
    if (new Map(teaching.classes).has(name)) {
      return {
        question: `Merge ${old} into ${name}?`,
        detail: `Its ${framesOf(teaching, old)} in memory become ${name}. A snapshot is taken first.`,
        verb: "Merge",
        confirm: () => withSnapshot("rename-class", fields, `Merged ${old} into ${name}`),
      };
    }
    await send("rename-class", fields);
    const undo = async () => {
      await send("rename-class", { ...fields, old: name, new: old });
      return { text: `Renamed ${name} back to ${old}` };
    };
    return { text: `Renamed ${old} to ${name}`, undo };
  },
  deleteClass({ teaching }, button) {
    const name = field(button, "class").value;
    return {
      question: `Delete the class ${name}?`,
      detail: `It has ${framesOf(teaching, name)} in memory. A snapshot is taken first.`,
      verb: "Delete",
      confirm: () => withSnapshot("forget-class", { task: teaching.task, name }, `Deleted ${name}`),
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
