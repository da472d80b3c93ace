// The command that each button sends. Each returns a short message for the toast.

import { post } from "./api.js";
import { count, plain } from "./format.js";

const label = (task, fields) => post("command/label", { task, ...fields });

async function start(task, value) {
  await label(task, { value, for: Number(document.getElementById("limit").value) });
  return `Labelling as ${value}`;
}

async function decide(command, sensor, done) {
  const { saved } = await post(`command/${command}`, { sensor });
  return `${plain(sensor)} ${done}${saved ? "" : ", but the disk failed, so that is not saved yet"}`;
}

function unixRange({ range, clock }) {
  if (!range) throw new Error("give both times, with the earlier first");
  return { start: range[0] + clock.offset, end: range[1] + clock.offset };
}

/** Each takes the page's state, and the button that was pressed or its form's field. */
export const commands = {
  start: ({ teaching }, { value }) => start(teaching.task, value),
  hold: ({ teaching }, { value }) => start(teaching.task, value),
  async addClass({ teaching }, field) {
    const outcome = await start(teaching.task, field.value);
    field.value = "";
    return outcome;
  },
  async stop({ teaching }) {
    await label(teaching.task, { value: null });
    return "Stopped labelling";
  },
  async labelNow({ teaching }, { value }) {
    await label(teaching.task, { value });
    return `Labelled as ${value}`;
  },
  async labelRange(state, { value }) {
    await label(state.teaching.task, { value, ...unixRange(state) });
    return `Labelled the range as ${value}`;
  },
  async unlabelRange(state) {
    const { task } = state.teaching;
    const { frames } = await post("command/take-back", { task, ...unixRange(state) });
    return `Took back the labels of ${count(frames, "frame")}`;
  },
  quarantine: (_, { value }) => decide("quarantine", value, "quarantined"),
  release: (_, { value }) => decide("release", value, "released"),
  async fault(_, { name, value }) {
    await post("fault", { sensor: name, fault: value || null });
    return value ? `Broke ${name}: ${value}. Nobody has told the daemon` : `Mended ${name}`;
  },
};
