// What every page needs: finding elements, calling the server, notices, and keeping the focus.

export const one = (selector, root = document) => root.querySelector(selector);
export const all = (selector, root = document) => [...root.querySelectorAll(selector)];

const UNREACHABLE = "The server cannot be reached. What you typed is still here.";
const UNANSWERED = "No reply came from the server. What you typed is still here, and it is safe to send it again.";
let toastTimer;

/** Gets an address or, given a body, posts to it. It never throws. */
export async function call(url, body) {
  // The server refuses if another tab has since signed in as someone else than this page shows.
  const headers = { "x-person": one("meta[name=person]")?.content ?? "" };
  const posted = { "content-type": "application/json", "x-csrf": one("meta[name=csrf]").content, ...headers };
  const failed = { message: body ? UNANSWERED : UNREACHABLE };
  try {
    const response = await fetch(url, body ? { method: "POST", headers: posted, body: JSON.stringify(body) } : { headers });
    const isJson = response.headers.get("content-type")?.includes("json");
    if (isJson) return { ok: response.ok, ...(await response.json()) };
    return response.ok ? { ok: true, html: await response.text() } : failed;
  } catch {
    return failed;
  }
}

export function toast(text) {
  clearTimeout(toastTimer);
  one(".toast").textContent = text ?? "";
  toastTimer = setTimeout(() => (one(".toast").textContent = ""), 2000 + 50 * (text ?? "").length);
}

const FOCUSABLE = "a, button, input, select, textarea, summary";
const nameOf = (element) => [element.tagName, element.dataset.key ?? element.ariaLabel ?? element.textContent].join();

/** Returns a function that gives the focus back to what has it now, once the root has been made anew. */
export function rememberFocus(root) {
  const focused = document.activeElement;
  if (!root.contains(focused) || !focused.matches(FOCUSABLE)) return () => false;
  const alike = () => all(FOCUSABLE, root).filter((element) => nameOf(element) === name);
  const name = nameOf(focused);
  const [index, row] = [alike().indexOf(focused), all("[data-row]", root).indexOf(focused)];
  const { selectionStart, selectionEnd } = focused;
  return () => {
    const rows = all("[data-row]", root);
    const found = alike()[index] ?? rows[Math.min(row, rows.length - 1)];
    found?.focus({ preventScroll: true });
    if (typeof selectionStart === "number") found?.setSelectionRange(selectionStart, selectionEnd);
    return document.activeElement === found;
  };
}

/** Puts new HTML from the server's templates into an element, unless it has that already. */
export function fill(element, html) {
  if (element.shown === html) return;
  const refocus = rememberFocus(element);
  element.innerHTML = element.shown = html;
  refocus();
  annotate();
}

export function annotate() {
  for (const time of all("time")) time.title = new Date(time.dateTime).toLocaleString();
  for (const time of all("[data-clock]")) time.textContent = new Date(time.dateTime).toLocaleTimeString();
  const waiting = one("[data-waiting]")?.dataset.waiting;
  if (waiting) document.title = `${waiting === "0" ? "" : `(${waiting}) `}Inbox · Redraft`;
}
