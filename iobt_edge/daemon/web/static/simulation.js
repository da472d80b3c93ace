// Controls that break a simulated sensor. Only the demo's daemon sends what they need.

import { h } from "./dom.js";
import { currentTask } from "./status.js";
import { heading, name } from "./widgets.js";
import { sentence, span } from "./format.js";

const DEFAULT_TARGET = "flow_meter"; // one that members rely on

export function simulation(state) {
  const { simulation, faultTarget = DEFAULT_TARGET } = state;
  if (!simulation) return null;
  const { truth, wait, faults, sensors } = simulation;
  const title = heading("Break a simulated sensor");
  const pump = h("p.truth.muted", "The pump is really ", h("b", name(truth ?? "starting")));
  if (wait) {
    const why = "The daemon is still learning how the sensors agree, and would miss some faults.";
    return [title, h("p.muted", `${why} Ready in about ${span(wait)}.`), pump];
  }
  const [, present, offered] = sensors.find(([sensor]) => sensor === faultTarget);
  const option = ([sensor, fault]) =>
    h(
      "option",
      { value: sensor, selected: sensor === faultTarget },
      fault ? `${sensor} (${fault})` : sensor,
    );
  const button = (fault, text) => {
    const action = { "data-command": "fault", "data-key": text, name: faultTarget, value: fault };
    const disabled = Boolean(fault) && !offered.includes(fault);
    const pressed = fault && String(fault === present);
    return h("button", { ...action, disabled, "aria-pressed": pressed }, text);
  };
  return [
    title,
    h("select", { name: "faultTarget", "aria-label": "Sensor to break" }, sensors.map(option)),
    h(
      "div.choices",
      faults.map((fault) => button(fault, sentence(fault))),
    ),
    button(null, "Mend"),
    h("p.muted", hint(offered.length < faults.length, currentTask(state).running)),
    pump,
  ];
}

function hint(slow, labelling) {
  if (slow) return "It changes too slowly for the others to check it on so young a site.";
  if (labelling) return "While a label runs, only Gone and Stuck are held against a sensor.";
  return "After a mend, Release skips the wait for trust.";
}
