import { whenReady } from "./explore.js";

async function fill(place) {
  try {
    // The server's templates have escaped every value.
    place.innerHTML = await (await whenReady(place.dataset.from)).text();
  } catch (error) {
    place.firstElementChild.textContent = error.message;
  }
  place.removeAttribute("aria-busy");
}

// One of a kind at a time, since a year may have many drops.
["period", "causes"].forEach(async (kind) => {
  for (const place of document.querySelectorAll(`[data-from^="/report/${kind}"]`)) await fill(place);
});
