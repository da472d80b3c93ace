// The entry point. Updates and the viewer's actions change `state`, from which panels are drawn.

import { commands } from "./commands.js";
import { show } from "./dom.js";
import { currentPrediction, notices, prediction, reliance, tasks, visits } from "./overview.js";
import { history } from "./history.js";
import { follow, stopFollowing } from "./api.js";
import { icon } from "./widgets.js";
import { features, members, unneeded } from "./members.js";
import { chooseRange, drag, readRange } from "./range.js";
import { sensors, timeline } from "./sensors.js";
import { simulation } from "./simulation.js";
import { teach } from "./teach.js";
import { answer, sentence } from "./format.js";

// Panels, by the id of the element that each fills. Details are hidden until there is a sensor.
const OVERVIEW = { tasks, prediction, reliance, visits, simulation };
const DETAILS = { history, members, teach, timeline, sensors, features, unneeded };
const THEMES = ["auto", "light", "dark"];
const TYPING = 250; // milliseconds of quiet before a search is sent
const TOAST = { done: 4000, failed: 12000 };

const byId = (id) => document.getElementById(id);
const state = {
  view: {
    task: new URLSearchParams(location.hash.slice(1)).get("task") ?? "",
    frames: "960",
    show: "all",
    find: "",
    skip: 0,
  },
};
let typing, toasting;

function render() {
  const live = !state.trouble;
  show(byId("connection"), [icon(live ? "trusted" : "absent"), live ? "Live" : "Not live"]);
  show(byId("notices"), notices(state));
  document.body.classList.toggle("stale", !live);
  if (!state.site) return;
  document.querySelector("main").hidden = false;
  show(byId("node"), state.site.node);
  const latest = live ? answer(currentPrediction(state).prediction) : null;
  document.title = [latest, state.site.node, "iobt-edge"].filter(Boolean).join(" · ");
  const shown = { ...state, ...state.frozen };
  for (const [id, panel] of Object.entries({ ...OVERVIEW, ...DETAILS })) {
    show(byId(id), (id in OVERVIEW || state.summary.count > 0) && panel(shown));
  }
}

function change(changes) {
  Object.assign(state, changes);
  render();
}

/** Change the view and stream it. A hidden tab streams nothing. */
function watch(changes = {}) {
  Object.assign(state.view, changes);
  if (document.hidden) return stopFollowing();
  follow(
    state.view,
    (panels) => change({ ...panels, trouble: null }),
    (trouble) => change({ trouble }),
  );
}

function setTheme(theme) {
  document.documentElement.dataset.theme = localStorage.theme = theme;
  byId("theme").textContent = `Theme: ${theme}`;
}

function toast(outcome, text) {
  Object.assign(byId("toast"), { className: outcome, textContent: text });
  clearTimeout(toasting);
  toasting = setTimeout(() => byId("toast").replaceChildren(), TOAST[outcome]);
}

async function run(command, source) {
  try {
    toast("done", await commands[command](state, source));
  } catch (error) {
    toast("failed", `Not done. ${sentence(error.message)}`);
  }
}

const actions = {
  theme: () => setTheme(THEMES[(THEMES.indexOf(localStorage.theme) + 1) % THEMES.length]),
  allRows: () => change({ allRows: !state.allRows }),
  view({ name, value }) {
    if (name === "task") location.replace(`#task=${value}`);
    watch({ ...(name === "show" && { skip: 0 }), [name]: value });
  },
  troubled() {
    document.querySelector("[name=find]").value = "";
    watch({ show: "troubled", find: "", skip: 0 });
    byId("sensors").querySelector("[value=troubled]").focus();
    byId("sensors").scrollIntoView();
  },
  choose({ value }) {
    chooseRange(state, JSON.parse(value));
    document.querySelector("form.past [name=value]").focus();
    render();
  },
};

addEventListener("click", ({ target }) => {
  const button = target.closest("[data-action]");
  const action = button?.dataset.action;
  if (action in actions) actions[action](button);
  else if (action) run(action, button);
});

addEventListener("submit", (event) => {
  event.preventDefault();
  run(event.submitter.value, event.target.elements.value);
});

addEventListener("input", ({ target }) => {
  if (target.name === "faultTarget") change({ faultTarget: target.value });
  if (target.type === "datetime-local") readRange(state);
  if (target.name === "find") {
    clearTimeout(typing);
    typing = setTimeout(() => watch({ find: target.value, skip: 0 }), TYPING);
  }
});

addEventListener("pointerdown", (press) => {
  if (press.button === 0 && press.target.closest(".chart .plot")) drag(state, press, render);
});

addEventListener(
  "toggle",
  ({ target }) => {
    if (!target.open) change({ range: null });
    else if (!state.range) readRange(state);
  },
  { capture: true },
);

document.addEventListener("visibilitychange", () => watch());
setTheme(THEMES.includes(localStorage.theme) ? localStorage.theme : THEMES[0]);
watch();
