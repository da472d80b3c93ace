// The entry point. Updates and the viewer's actions change `state`, from which panels are drawn.

import { follow, stopFollowing } from "./api.js";
import { show } from "./dom.js";
import { guardAgainstDoubleTap, isBusy, question, run, toast } from "./feedback.js";
import { answer } from "./format.js";
import { history } from "./history.js";
import { features, members, unneeded } from "./members.js";
import { notices } from "./notices.js";
import { prediction, reliance, tasks, visits } from "./overview.js";
import { chooseRange, drag, readTime } from "./range.js";
import { sensors } from "./sensors.js";
import { simulation } from "./simulation.js";
import { connection, currentTask, whyOutdated } from "./status.js";
import { teach } from "./teach.js";
import { timeline } from "./timeline.js";

// Panels, by the id of the element that each fills. Details are hidden until there is a sensor.
const OVERVIEW = { tasks, prediction, reliance, visits, simulation };
const DETAILS = { history, members, teach, timeline, sensors, features, unneeded };
const THEMES = ["auto", "light", "dark"];
const TYPING = 250; // milliseconds of quiet before a search is sent
const MAX_CHOSEN_CHANNELS = 12; // as the daemon allows
const MESSAGES = 10; // labels that are listed at first

const byId = (id) => document.getElementById(id);
const newListing = () => ({ skip: 0, listing: Date.now() });
const state = {
  trouble: { cause: "connecting" },
  view: {
    task: new URLSearchParams(location.hash.slice(1)).get("task") ?? "",
    span: null,
    end: null,
    show: "all",
    find: "",
    channel: [],
    messages: 0,
    ...newListing(),
  },
};
let typing;

function render() {
  show(byId("connection"), connection(state));
  show(byId("notices"), notices(state));
  document.body.classList.toggle("stale", Boolean(state.trouble));
  if (!state.site) return;
  document.querySelector("main").hidden = false;
  show(byId("node"), state.site.node);
  const latest = whyOutdated(state) ? null : answer(currentTask(state).prediction);
  document.title = [latest, state.site.node, "iobt-edge"].filter(Boolean).join(" · ");
  const shown = { ...state, ...state.frozen };
  for (const [id, panel] of Object.entries({ ...OVERVIEW, ...DETAILS })) {
    show(byId(id), (id in OVERVIEW || state.summary.count > 0) && panel(shown));
  }
  show(byId("toast"), toast(state));
  show(byId("question"), question(state));
  if (!state.question) byId("question").close();
  else if (!byId("question").open) byId("question").showModal();
  for (const button of document.querySelectorAll("[data-command]")) button.ariaDisabled = isBusy();
}

function change(changes) {
  Object.assign(state, changes);
  render();
}

function onUpdate(panels) {
  if (panels.teaching && panels.teaching.task !== state.teaching?.task) state.range = null;
  state.view.span ??= panels.chart?.span ?? null; // the daemon chose it; keep it from now on
  change({ ...panels, trouble: null });
}

/** Change the view and stream it. A hidden tab streams nothing, so it is out of date from then. */
function watch(changes = {}) {
  Object.assign(state.view, changes);
  if (!document.hidden) return follow(state.view, onUpdate, (trouble) => change({ trouble }));
  stopFollowing();
  change({ trouble: { cause: "connecting" } });
}

function setTheme(theme) {
  document.documentElement.dataset.theme = localStorage.theme = theme;
  byId("theme").textContent = `Theme: ${theme}`;
}

/** Show the shortest span that has room for a range and its surroundings. */
function zoomTo([start, end]) {
  const { spans } = state.site;
  const span = spans.find((each) => each >= 1.5 * (end - start)) ?? spans.at(-1);
  moveTo((start + end + span) / 2, span);
}

const moveTo = (end, span) => watch({ span, end: end < state.clock.now ? end : null });

// What buttons do that change nothing in the daemon. For the others, see commands.js.
const actions = {
  theme: () => setTheme(THEMES[(THEMES.indexOf(localStorage.theme) + 1) % THEMES.length]),
  allRows: () => change({ allRows: !state.allRows }),
  dismiss: () => change({ toast: null }),
  cancel: () => change({ question: null }),
  task({ value }) {
    location.replace(`#${new URLSearchParams({ task: value })}`);
    watch({ task: value, messages: 0 });
  },
  span: ({ value }) => watch({ span: Number(value), end: null }),
  move: ({ value }) => moveTo(Number(value), state.view.span),
  zoom: () => zoomTo(state.range),
  choose({ value }) {
    const range = JSON.parse(value);
    chooseRange(state, range);
    zoomTo(range);
  },
  show: ({ value }) => watch({ show: value, ...newListing() }),
  skip: ({ value }) => watch({ skip: value }),
  list({ value }) {
    byId("sensors").querySelector("[name=find]").value = "";
    watch({ show: value, find: "", ...newListing() });
    byId("sensors").scrollIntoView();
  },
  messages: ({ value }) => watch({ messages: value }),
};

addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.dataset.action) {
    guardAgainstDoubleTap(change);
    actions[button.dataset.action](button);
    render();
  } else if (button?.dataset.command && !button.form) run(state, button, change);
});

addEventListener("submit", (event) => {
  event.preventDefault();
  run(state, event.submitter, change);
});

addEventListener("input", ({ target }) => {
  if (target.name === "faultTarget") change({ faultTarget: target.value });
  if (target.type === "datetime-local") change({ range: readTime(state, target) });
  if (target.name === "channel") {
    const ofSensor = [...target.options].map((option) => option.value);
    const others = state.view.channel.filter((feature) => !ofSensor.includes(feature));
    watch({ channel: [...others, target.value].slice(-MAX_CHOSEN_CHANNELS) });
  }
  if (target.name === "find") {
    clearTimeout(typing);
    typing = setTimeout(() => watch({ find: target.value, ...newListing() }), TYPING);
  }
});

addEventListener("pointerdown", (press) => {
  if (press.button === 0 && press.target.closest(".chart .plot")) drag(state, press, render);
});

addEventListener(
  "toggle",
  ({ target }) => target.id === "messages" && watch({ messages: target.open ? MESSAGES : 0 }),
  { capture: true },
);

byId("question").addEventListener("cancel", actions.cancel);
document.addEventListener("visibilitychange", () => watch());
setTheme(THEMES.includes(localStorage.theme) ? localStorage.theme : THEMES[0]);
watch();
