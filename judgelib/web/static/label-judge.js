// What the page asks for after it has shown a trace. The server answers at once, ready or not,
// so a slow judge never holds one of the browser's few connections.
import { $, post } from "./common.js";

async function untilReady(path, body, isWanted, show) {
  for (let pause = 100; isWanted(); pause = Math.min(2 * pause, 1000)) {
    const answer = await post(path, body);
    if (isWanted()) show(answer);
    if (!answer.working) return;
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
}

export function showVerdict(box, question) {
  const part = (name) => box.querySelector(name);
  const show = ({ working, verdict }) => {
    if (working) return;
    if (!verdict?.label) {
      part(".detail").textContent = verdict ? `no verdict (${verdict.outcome})` : "no verdict to show";
      return;
    }
    part("strong").textContent = part(".accept").dataset.label = verdict.label;
    part(".detail").textContent = verdict.confidence === null ? "" : `${Math.round(100 * verdict.confidence)}% sure`;
    part("details p").textContent = verdict.reasoning;
    part("details").hidden = !verdict.reasoning;
    part(".accept").hidden = false;
  };
  untilReady("/label/verdict", question, () => box.isConnected, show).catch((error) => {
    part(".detail").textContent = error.message;
  });
}

let newest;

export function showFigures(task) {
  const own = (newest = {});
  const show = ({ html, changed }) => {
    $("#figures").innerHTML = html;
    $("#changed").hidden = !changed;
  };
  untilReady("/label/figures", task, () => own === newest, show).catch((error) => {
    $("#figures").textContent = error.message;
  });
}
