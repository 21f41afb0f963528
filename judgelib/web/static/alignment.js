import { carryOver, editBeside, version } from "./alignment_edits.js";
import { $, complain, post } from "./common.js";

const RUNS = "/admin/api/judge-alignment/runs";
const POLL_MS = { running: 400, idle: 3000 };
const NO_ANSWER = "The server does not answer. This page keeps trying, and your edit is kept.";
const all = (selector) => [...document.querySelectorAll(selector)];
const on = (selector, event, act) => all(selector).forEach((node) => node.addEventListener(event, () => act(node)));

let run; // the server's last
let pastRun; // the one that was already done when this page came
let timer;
let asked = 0;

function describe({ state, annotator, is_waiting, total, done, calls, result, error }) {
  const whose = annotator ? `${annotator}'s run` : "A program's run";
  if (state === "failed") return `${whose} stopped. ${error}`;
  if (state === "cancelled") return `${whose} was cancelled. The replies to its calls are kept.`;
  if (state === "done") return `${whose} is done: ${result.judged} judged, ${result.failed} with no verdict.`;
  if (is_waiting) return `${whose} waits for the replies to a cancelled run's calls, so as not to pay for them again…`;
  if (total === null) return `${whose} is looking for stored replies…`;
  return `${whose}: ${done} of ${total} judged, with ${calls} ${calls === 1 ? "call" : "calls"} sent.`;
}

function addressOf({ request: { made_from }, result: { prompt_version } }) {
  const query = new URLSearchParams({ format: "html", prompt_version });
  if (made_from && made_from !== prompt_version) query.set("baseline", made_from);
  return `/admin/judge-alignment?${query}`;
}

function show(last) {
  run = last;
  pastRun ??= run?.state === "done" ? run.id : "";
  if (run?.state === "done" && run.id === sessionStorage.ownRun) {
    delete sessionStorage.ownRun;
    carryOver(run.request.rubrics);
    history.replaceState(null, "", addressOf(run));
    history.scrollRestoration = "manual";
    return location.reload();
  }
  for (const button of all(".starts")) button.disabled = run?.state === "running";
  $("#run").hidden = !run || [pastRun, sessionStorage.dismissedRun].includes(run.id);
  if (!run) return;
  $("#run").dataset.state = run.state;
  const said = describe(run);
  if ($("#run-state").textContent !== said) $("#run-state").textContent = said;
  if (run.total) Object.assign($("#run progress"), { max: run.total, value: run.done });
  else $("#run progress").removeAttribute("value");
  if (run.result) $("#run-result").href = addressOf(run);
}

async function get(path) {
  const response = await fetch(path).catch(() => Promise.reject(new Error(NO_ANSWER)));
  if (response.status === 401) throw new Error("Your login has ended. Reload the page to log in again; your edit is kept.");
  if (!response.ok) throw new Error((await response.json().catch(() => ({}))).error ?? NO_ANSWER);
  return response;
}

async function follow() {
  clearTimeout(timer);
  const turn = ++asked;
  try {
    const [last] = await (await get(`${RUNS}?limit=1`)).json();
    if (turn !== asked) return;
    if ($("#problem").textContent === NO_ANSWER) $("#problem").hidden = true;
    show(last);
  } catch (error) {
    complain(error);
    for (const button of all(".starts")) button.disabled = false;
  }
  if (turn === asked) timer = setTimeout(follow, POLL_MS[run?.state] ?? POLL_MS.idle);
}

async function start(request) {
  for (const button of all(".starts")) button.disabled = true;
  $("#problem").hidden = true;
  await post(RUNS, request).then(({ id }) => (sessionStorage.ownRun = id), complain);
  follow();
}

async function unfold(details) {
  if (!details.open || details.dataset.isLoaded) return;
  const body = details.lastElementChild;
  try {
    body.innerHTML = await (await get(details.dataset.source)).text(); // which the server has escaped
    details.dataset.isLoaded = true;
  } catch (error) {
    body.textContent = error.message === NO_ANSWER ? "The server does not answer. Unfold this again." : error.message;
  }
}

async function copy(button) {
  const text = button.closest(".replacement").querySelector(".added");
  getSelection().selectAllChildren(text);
  // Browsers offer the clipboard only on HTTPS and on loopback; elsewhere the text stays selected.
  await navigator.clipboard?.writeText(text.textContent);
  button.textContent = navigator.clipboard ? "Copied" : "Now press Ctrl+C";
}

on(".run", "click", (button) => start({ rubrics: editBeside(button), made_from: version || null }));
on(".retry", "click", () => start({ retry_unjudged: true, made_from: version }));
on("#run-config", "click", () => start({}));
on("#again", "click", () => start(run.request));
on("#cancel", "click", () => post(`${RUNS}/${run.id}/cancel`).then(follow, complain));
on("#dismiss", "click", () => {
  sessionStorage.dismissedRun = run.id;
  show(run);
});
on(".whole", "toggle", unfold);
on(".copy", "click", copy);
follow();
