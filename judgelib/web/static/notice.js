// Word of a save, carried to the page that is shown next.
const KEY = "notice";

export function leaveFor(path, text) {
  sessionStorage.setItem(KEY, text);
  location.assign(path);
}

const text = sessionStorage.getItem(KEY);
if (text) {
  sessionStorage.removeItem(KEY);
  const notice = Object.assign(document.createElement("p"), { id: "notice", role: "status" });
  const close = Object.assign(document.createElement("button"), { className: "plain", textContent: "Close" });
  close.addEventListener("click", () => notice.remove());
  document.querySelector("#problem").after(notice);
  notice.append(text, close);
}
