import { $ } from "./common.js";
import { whenReady } from "./later.js";

const fields = $("#question").elements;
const presets = document.querySelectorAll("[data-from]");
let known = new Map();
let asked;

function offer() {
  const columns = [...known.keys()];
  const lists = {
    columns: columns.filter((name) => known.get(name).length).sort((a, b) => (known.get(b).length > 1) - (known.get(a).length > 1)),
    values: known.get(fields.column.value.trim()) ?? [],
    keys: columns.filter((name) => !known.get(name).length),
  };
  for (const [id, values] of Object.entries(lists)) {
    $(`#${id}`).replaceChildren(...values.map((value) => new Option("", value)));
  }
}

async function followPeriod() {
  const period = { from: fields.from.value, to: fields.to.value };
  for (const button of presets) {
    button.ariaPressed = button.dataset.from === period.from && button.dataset.to === period.to;
  }
  const url = `/compare/choices?${new URLSearchParams({ criterion: fields.criterion.value, ...period })}`;
  asked = url;
  // Any value can still be typed, and the answer says what is wrong with a period.
  const choices = await whenReady(url).then((response) => response.json(), () => ({}));
  if (asked !== url) return;
  known = new Map(Object.entries(choices));
  offer();
}

for (const button of presets) {
  button.addEventListener("click", () => {
    fields.from.value = button.dataset.from;
    fields.to.value = button.dataset.to;
    followPeriod();
  });
}
for (const name of ["criterion", "from", "to"]) fields[name].addEventListener("change", followPeriod);
fields.column.addEventListener("input", offer);
if (presets.length) followPeriod();
