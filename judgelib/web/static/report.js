import "./common.js";

// The server holds each request for a moment before it answers 202, which means "ask again".
async function fill(place) {
  try {
    let response;
    do response = await fetch(place.dataset.from);
    while (response.status === 202);
    if (!response.ok) throw new Error((await response.json()).error);
    place.innerHTML = await response.text();
  } catch (error) {
    place.firstElementChild.textContent = `This part could not be loaded. Reload the page to try again. ${error.message}`;
  }
  place.removeAttribute("aria-busy");
}

// One of a kind at a time, so that a slow search keeps no period waiting.
for (const kind of ["period", "causes"]) {
  (async () => {
    for (const place of document.querySelectorAll(`[data-from^="/report/${kind}"]`)) await fill(place);
  })();
}
