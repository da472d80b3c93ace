// Controls that break a simulated sensor. Only the demo's daemon sends what they need.

import { h } from "./dom.js";
import { heading, name } from "./marks.js";
import { sentence } from "./words.js";

const FIRST_VICTIM = "flow_meter"; // one that members rely on

export function simulation({ simulation, victim = FIRST_VICTIM }) {
  if (!simulation) return null;
  const { truth, faults, sensors } = simulation;
  const present = new Map(sensors).get(victim);
  const option = ([sensor, fault]) =>
    h(
      "option",
      { value: sensor, selected: sensor === victim },
      fault ? `${sensor} (${fault})` : sensor,
    );
  const button = (fault, text) => {
    const action = { "data-action": "fault", "data-key": text, name: victim, value: fault };
    return h("button", { ...action, "aria-pressed": fault && String(fault === present) }, text);
  };
  return [
    heading("Break a simulated sensor"),
    h("select", { name: "victim", "aria-label": "Sensor to break" }, sensors.map(option)),
    h(
      "div.choices",
      faults.map((fault) => button(fault, sentence(fault))),
    ),
    button(null, "Mend"),
    h("p.muted", "Trust returns slowly after a mend; Release skips the wait."),
    h("p.truth.muted", "The pump is really ", h("b", name(truth ?? "starting"))),
  ];
}
