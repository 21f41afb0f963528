import "./common.js";

/** The server holds each request for a moment, and says 202 until slow work is done. */
export async function whenReady(url) {
  for (;;) {
    const response = await fetch(url).catch(() => {
      throw new Error("The server did not answer. Reload the page to try again.");
    });
    if (!response.ok) {
      const answer = await response.json().catch(() => ({}));
      throw new Error(answer.error ?? `The server answered ${response.status}. Reload the page to try again.`);
    }
    if (response.status !== 202) return response;
    await new Promise((resume) => setTimeout(resume, 200));
  }
}

async function load(place) {
  try {
    // The server's templates have escaped every value.
    place.innerHTML = await (await whenReady(place.dataset.load)).text();
  } catch (error) {
    const values = { className: "refusal", role: "alert", textContent: error.message };
    place.replaceChildren(Object.assign(document.createElement("p"), values));
  }
}

// One of a kind at a time, since a report may have many drops.
const kindOf = (place) => place.dataset.load.split("?")[0];
Map.groupBy(document.querySelectorAll("[data-load]"), kindOf).forEach(async (places) => {
  for (const place of places) await load(place);
});
