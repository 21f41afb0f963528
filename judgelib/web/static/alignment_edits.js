// Edits that have not run are kept in the browser, each under the judge version that it is of.
import { $ } from "./common.js";

const boxes = [...document.querySelectorAll(".rubric")];
const rows = [...document.querySelectorAll("#versions [data-judges]")];
const near = (node, selector) => node.closest(".editor").querySelector(selector);
const keyOf = (box) => `rubric edits of ${box.dataset.criterion}`;
const read = (box) => JSON.parse(localStorage.getItem(keyOf(box)) ?? "{}");
const write = (box, kept) => localStorage.setItem(keyOf(box), JSON.stringify(kept));
const isEdit = (box, text) => text.trim() !== box.defaultValue.replace(/\r\n?/g, "\n").trim();
const rowOf = (judge) => rows.findLast((row) => row.dataset.judges.split(" ").includes(judge));

export const version = $("main").dataset.version;

/** The edit of that criterion alone: another's may be half typed. */
export function editBeside(button) {
  const box = near(button, ".rubric");
  return box && isEdit(box, box.value) ? { [box.dataset.criterion]: box.value } : {};
}

/** Before going to a run's version: what was typed since it began becomes an edit of that one. */
export function carryOver(rubrics) {
  for (const box of boxes) {
    const { [box.dataset.judge]: text, ...others } = read(box);
    if (text && text.trim() !== rubrics[box.dataset.criterion]) write(box, { ...others, carried: text });
  }
}

function keep(box) {
  const { [box.dataset.judge]: _, ...others } = read(box);
  const isEdited = isEdit(box, box.value);
  write(box, isEdited ? { ...others, [box.dataset.judge]: box.value } : others);
  near(box, ".edited").hidden = !isEdited;
  if (isEdited && version) {
    // Else a reload would show whichever version ran last, which may be a colleague's.
    const address = new URL(location);
    address.searchParams.set("prompt_version", version);
    history.replaceState(null, "", address);
  }
}

function fill(box, text) {
  box.value = text;
  keep(box);
}

function bringBack(box) {
  // An edit that this version was made of has run. One of no listed version is shown on any.
  const kept = Object.fromEntries(Object.entries(read(box)).filter(([, text]) => isEdit(box, text)));
  const own = box.dataset.judge in kept ? box.dataset.judge : Object.keys(kept).find((judge) => !rowOf(judge));
  const { [own]: text = box.defaultValue, ...others } = kept;
  write(box, others);
  fill(box, text);
  const row = Object.keys(others).map(rowOf).find(Boolean);
  near(box, ".elsewhere").hidden = !row;
  if (row) near(box, ".elsewhere a").href = row.querySelector("a").href;
}

for (const box of boxes) {
  bringBack(box);
  box.addEventListener("input", () => keep(box));
  near(box, ".discard").addEventListener("click", () => fill(box, box.defaultValue));
  near(box, ".restore")?.addEventListener("click", ({ target }) => fill(box, target.dataset.rubric));
}
