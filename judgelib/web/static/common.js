import "./notice.js";

export const $ = (selector) => document.querySelector(selector);

export async function post(path, body = {}) {
  const headers = { "Content-Type": "application/json", "X-CSRF-Token": $("meta[name=csrf]").content };
  const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The server did not answer. Check that it is running, and try again.");
  });
  const answer = await response.json().catch(() => ({}));
  if (response.status === 401 && path !== "/login") throw new Error("Your login has ended. Reload the page to log in again.");
  if (!response.ok) throw new Error(answer.error ?? `The server answered ${response.status}.`);
  return answer;
}

export function complain(error) {
  $("#problem").textContent = error.message;
  $("#problem").hidden = false;
}

$("#logout")?.addEventListener("click", () => post("/logout").then(() => location.assign("/login"), complain));
