// Controls that break a simulated sensor. Only the demo's daemon sends what they need.

import { h } from "./dom.js";
import { heading, name } from "./widgets.js";
import { sentence } from "./format.js";

const DEFAULT_TARGET = "flow_meter"; // one that members rely on

export function simulation({ simulation, faultTarget = DEFAULT_TARGET }) {
  if (!simulation) return null;
  const { truth, faults, sensors } = simulation;
  const present = new Map(sensors).get(faultTarget);
  const option = ([sensor, fault]) =>
    h(
      "option",
      { value: sensor, selected: sensor === faultTarget },
      fault ? `${sensor} (${fault})` : sensor,
    );
  const button = (fault, text) => {
    const action = { "data-action": "fault", "data-key": text, name: faultTarget, value: fault };
    return h("button", { ...action, "aria-pressed": fault && String(fault === present) }, text);
  };
  return [
    heading("Break a simulated sensor"),
    h("select", { name: "faultTarget", "aria-label": "Sensor to break" }, sensors.map(option)),
    h(
      "div.choices",
      faults.map((fault) => button(fault, sentence(fault))),
    ),
    button(null, "Mend"),
    h("p.muted", "Trust returns slowly after a mend; Release skips the wait."),
    h("p.truth.muted", "The pump is really ", h("b", name(truth ?? "starting"))),
  ];
}
