import { $, post } from "./common.js";
import { whenReady } from "./later.js";

const buttons = document.querySelectorAll("#export button");

async function download({ target }) {
  const said = $("#exported");
  buttons.forEach((button) => (button.disabled = true));
  said.className = "";
  said.textContent = "Making the file… A large day can take a minute.";
  try {
    const started = await post(`${$("#export").dataset.url}&format=${target.value}`);
    const { rows, withheld, notes, url } = await (await whenReady(started.url)).json();
    const link = Object.assign(document.createElement("a"), { href: url, download: "", textContent: "Download it again" });
    const held = withheld ? [`Held back for a blind label: ${withheld.toLocaleString("en")}. The command below leaves out none.`] : [];
    said.replaceChildren([`Rows in the file: ${rows.toLocaleString("en")}.`, ...held, ...notes, ""].join(" "), link);
    link.click();
  } catch (error) {
    said.className = "refusal";
    said.textContent = error.message;
  }
  buttons.forEach((button) => (button.disabled = false));
  target.focus();
}

buttons.forEach((button) => button.addEventListener("click", download));
