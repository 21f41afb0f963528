import { $, complain, post } from "./common.js";
import { showFigures, showVerdict } from "./label-judge.js";
import { PAUSE_MS, Typing, characterOf } from "./label-keys.js";

const GLANCE_MS = 300; // sooner than this, a press is a bounce, or is meant for what was there before
const HOLD_EVERY_MS = 30_000;

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const tell = (text) => ($("#hint").textContent = text);
const { queue, annotator } = $("#labelling").dataset;

// The name is in storage only between pages, so a reload keeps it and a copied tab does not.
const task = { queue, tab: sessionStorage.getItem("tab") ?? Math.random().toString(36).slice(2) };
sessionStorage.removeItem("tab");

let shownAt = 0;
let heldAt = 0;
let lastPress = {};
let refusedAt = -Infinity; // of the last key for a label that did not count
let sending = Promise.resolve();
const unsent = []; // actions, in order

// The screen

const traceId = () => $("[data-trace]").dataset.trace;
const active = () => $(".question.active");
const chosenIn = (question) => question.querySelector(".choice[aria-pressed=true]");
const unanswered = () => all(".question").filter((question) => !chosenIn(question));
const noteOf = (question) => question.querySelector(".note");
const draftName = (id, criterion) => JSON.stringify(["note", annotator, id, criterion]);

function keepDraft(id, criterion, note) {
  if (note) localStorage.setItem(draftName(id, criterion), note);
  else localStorage.removeItem(draftName(id, criterion));
}

function activate(question) {
  if (!question || question === active()) return;
  typing.cancel();
  active()?.classList.remove("active");
  question.classList.add("active");
  for (const rubric of all(".rubric")) rubric.hidden = rubric.dataset.criterion !== question.dataset.criterion;
  const view = $(`.view[data-view="${question.dataset.view}"]`);
  if (view.hidden) {
    for (const other of all(".view")) other.hidden = other !== view;
    shownAt = performance.now();
    scrollTo(0, 0);
  }
}

function mark(question, label) {
  for (const button of all(".choice", question)) button.ariaPressed = button.dataset.label === label;
  question.querySelector(".given").textContent = label ?? "";
}

function begin(criterion) {
  const id = traceId();
  typing.cancel();
  shownAt = performance.now();
  const address = new URL(location); // so that a reload, or a new login, comes back to this trace
  address.searchParams.set("item", id);
  history.replaceState(null, "", address);
  for (const question of all(".question")) {
    const own = question.dataset.criterion;
    noteOf(question).value = localStorage.getItem(draftName(id, own)) ?? noteOf(question).value;
    for (const box of all(".verdict", question)) showVerdict(box, { ...task, id, criterion: own });
  }
  activate(all(".question").find((question) => question.dataset.criterion === criterion) ?? unanswered()[0]);
  showFigures(task);
  const waiting = $("[data-again]");
  if (waiting) setTimeout(() => waiting.isConnected && send("next").catch(complain), waiting.dataset.again);
}

/** Each part of the answer takes the place of the one with its id, in one frame. */
function show({ html, undone }) {
  if (undone) keepDraft(undone.id, undone.criterion, undone.note);
  const before = traceId();
  const parts = Object.assign(document.createElement("template"), { innerHTML: html ?? "" }).content;
  const isNewScreen = parts.getElementById("trace");
  for (const part of parts.children) document.getElementById(part.id).replaceChildren(...part.childNodes);
  if (traceId() !== before) scrollTo(0, 0);
  if (isNewScreen) begin(undone?.criterion);
}

// Requests

/** One at a time, in order. A body is made when its turn comes. */
function send(action, body = () => ({ id: traceId() })) {
  unsent.push(action);
  heldAt = performance.now();
  const sent = sending.then(async () => {
    try {
      show(await post(`/label/${action}`, { ...task, ...body() }));
    } finally {
      unsent.shift();
    }
  });
  sending = sent.catch(() => {});
  return sent;
}

function save(question, label) {
  const [{ id, criterion }, note] = [question.dataset, noteOf(question).value];
  const saved = () => {
    question.dataset.saved = label;
    if (localStorage.getItem(draftName(id, criterion)) === note) keepDraft(id, criterion, "");
  };
  const failed = (error) => {
    mark(question, question.dataset.saved);
    if (question.isConnected) activate(question);
    shownAt = performance.now(); // the next press is meant for another criterion
    complain(new Error(`${criterion}: ${label} was not saved. ${error.message}${note && " Your note is kept."}`));
  };
  const stay = () => unanswered().length > 0 || unsent.slice(1).includes("save");
  mark(question, label);
  send("save", () => ({ id, criterion, label, note, stay: stay() })).then(saved, failed);
}

function hold() {
  if (active()) send("hold").catch(() => {}); // a save will tell of any fault
}

// Presses

/** Whether a press counts. If not, the person is told. */
function admit(what, at, { needsALook = true, isDouble = false } = {}) {
  const isRepeat = isDouble || (what === lastPress.what && at - lastPress.at < GLANCE_MS);
  const isLeaving = !unanswered().length || unsent.includes("skip") || unsent.includes("undo");
  lastPress = { what, at };
  if (isRepeat) tell("A double press counts once.");
  else if (needsALook && (isLeaving || at - shownAt < GLANCE_MS)) tell("Too soon: that press did not count.");
  else return clear();
  return false;
}

/** After a key that did not count, the next were meant as the rest of its number, or for a later criterion. */
function admitLabel(character, at) {
  const isInRun = at - refusedAt < PAUSE_MS;
  if (admit(character, at)) {
    if (!isInRun) return true;
    tell("A press did not count, so nor did those right after it. Pause, and go on from the marked criterion.");
  }
  refusedAt = at;
  return false;
}

function clear() {
  tell("");
  $("#problem").hidden = true;
  return true;
}

function act(button) {
  const { action, label } = button.dataset;
  const [question, id] = [button.closest(".question"), traceId()];
  if (!question) return send(action, () => ({ id })).catch(complain);
  save(question, label);
  activate(unanswered()[0]);
}

const needsALook = (button) => !["undo", "revisit"].includes(button.dataset.action);
const keyed = (key, within) => all("[data-key]", within).find((b) => b.dataset.key === key && !b.hidden);
const keysOf = (question) => all(".choice[data-key]", question).map((button) => button.dataset.key);
const typing = new Typing({ choose: (key) => clear() && act(keyed(key, active())), tell });

function press(event) {
  const character = characterOf(event, active() && keysOf(active()).some((key) => key.startsWith("-")));
  const step = { arrowleft: -1, arrowright: 1 }[character];
  if (typing.isUnderWay) {
    if (character === "shift") return;
    event.preventDefault();
    if (["backspace", "escape"].includes(character)) return typing.cancel(), tell("");
    if (typing.add(character)) return (lastPress = { what: character, at: event.timeStamp });
    if (!typing.end() || ["enter", " "].includes(character)) return;
  }
  const button = (active() && keyed(character, active())) ?? keyed(character, $("#actions"));
  if (character === "n" && active()) {
    noteOf(active()).focus();
  } else if (step && active() && !event.target.closest("#trace")) {
    const questions = all(".question");
    activate(questions[questions.indexOf(active()) + step]);
  } else if (button && !button.matches(".choice")) {
    if (admit(character, event.timeStamp, { needsALook: needsALook(button) })) act(button);
  } else if (active() && (button || /^[\d.-]$/.test(character))) {
    if (admitLabel(character, event.timeStamp) && !typing.begin(character, keysOf(active()))) {
      tell(`${character} is no key of ${active().dataset.criterion}.`);
    }
  } else {
    return;
  }
  event.preventDefault();
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat || event.isComposing) return;
  if (!event.target.matches(".note")) {
    if ($("#keys").checked) press(event);
  } else if (["Enter", "Escape"].includes(event.key)) {
    event.target.blur();
  }
});

$("#labelling").addEventListener("click", (event) => {
  const button = event.target.closest("button[data-action]");
  if (!button) return activate(event.target.closest(".question"));
  typing.cancel();
  if (event.detail) button.blur(); // so that Space scrolls
  if (admit(button, event.timeStamp, { needsALook: needsALook(button), isDouble: event.detail > 1 })) act(button);
});

$("#answers").addEventListener("focusin", ({ target }) => {
  if (target.matches(":focus-visible")) activate(target.closest(".question"));
});

$("#answers").addEventListener("input", ({ target }) => {
  keepDraft(traceId(), target.closest(".question").dataset.criterion, target.value);
});

$("#answers").addEventListener("change", ({ target }) => {
  const question = target.closest(".question");
  if (chosenIn(question)) save(question, chosenIn(question).dataset.label);
});

$("#keys").checked = !localStorage.getItem("no keys");
$("#keys").addEventListener("change", ({ target }) => localStorage.setItem("no keys", target.checked ? "" : "yes"));

// A trace is kept for this tab only while someone is at it.
for (const sign of ["keydown", "pointermove", "scroll"]) {
  addEventListener(sign, () => performance.now() - heldAt > HOLD_EVERY_MS && hold());
}
addEventListener("focus", () => showFigures(task));
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
addEventListener("pagehide", () => {
  sessionStorage.setItem("tab", task.tab);
  const headers = { "X-CSRF-Token": $("meta[name=csrf]").content };
  fetch("/label/leave", { method: "POST", headers, body: JSON.stringify(task), keepalive: true }).catch(() => {});
});

begin();
hold();
