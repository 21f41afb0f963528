import { $, complain, post } from "./common.js";
import { leaveFor } from "./notice.js";

const form = $("#correction");
const chosen = () => form.querySelector(":checked")?.value;
let isBusy = false;

function showEffect() {
  for (const effect of $("#effects").children) effect.hidden = effect.dataset.label !== chosen();
}

// The choice and the note stay as they are.
async function showNewVotes() {
  const response = await fetch(location.href);
  if (!response.ok) return;
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of ["#votes", "#effects"]) $(part).replaceWith(fresh.querySelector(part));
  showEffect();
}

async function save(button) {
  if (isBusy) return;
  isBusy = true;
  try {
    const vote = { label: chosen() || null, note: $("#note").value, is_ruling: button.name === "ruling" };
    const { saved } = await post("/labels/item", { ...JSON.parse($("#votes").dataset.request), ...vote });
    leaveFor($("#back").href, saved);
  } catch (error) {
    complain(error);
    await showNewVotes().catch(() => {});
    isBusy = false;
  }
}

form.addEventListener("change", showEffect);
form.addEventListener("click", ({ target }) => target.matches("button") && save(target));
showEffect();
