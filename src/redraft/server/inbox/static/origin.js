// Asking where a selected value came from, and arriving there.

import { all, one } from "./shared.js";

const LONGEST = 500;

/** The text that is selected in the thread's details, and the box around it. */
function selected() {
  const control = document.activeElement;
  if (control.matches("[data-traceable] :is(textarea, input:not([type]))")) {
    return [control.value.slice(control.selectionStart, control.selectionEnd), control.getBoundingClientRect()];
  }
  const selection = getSelection();
  const isInside = selection.anchorNode?.parentElement?.closest("[data-traceable]");
  return isInside ? [selection.toString(), selection.getRangeAt(0).getBoundingClientRect()] : [""];
}

document.addEventListener("selectionchange", () => {
  const link = one("[data-origin-link]");
  if (!link || link.matches(":active, :focus")) return;
  const [text, box] = selected();
  link.hidden = !text.trim() || text.length > LONGEST;
  if (link.hidden) return;
  const query = new URLSearchParams(link.search);
  query.set("text", text.trim());
  link.search = query;
  link.style.top = `${scrollY + box.bottom + 8}px`;
  link.style.left = `${Math.max(8, Math.min(box.left, innerWidth - link.offsetWidth - 16))}px`;
});

document.addEventListener("mousedown", (event) => {
  if (event.target.closest("[data-origin-link]")) event.preventDefault(); // That would end the selection.
});

document.addEventListener("keydown", (event) => {
  const link = one("[data-origin-link]:not([hidden])");
  if (!link || !event.altKey || event.code !== "KeyW") return;
  event.preventDefault();
  link.click();
});

/** Finds a text in another. A figure is found whole, however it is written. */
function matchIn(whole, wanted) {
  const valueOf = (figure) => Number(figure.replaceAll(",", ""));
  if (/^\d[\d,.]*$/.test(wanted)) {
    const figures = [...whole.matchAll(/\d+(,\d{3}(?!\d))*(\.\d+)?/g)];
    const same = figures.find(([figure]) => valueOf(figure) === valueOf(wanted));
    if (same) return same;
  }
  const escaped = wanted.replace(/[^\p{L}\d\s]/gu, (sign) => `\\u{${sign.codePointAt(0).toString(16)}}`);
  const [before, after] = [/^\d/.test(wanted) ? "(?<!\\d)" : "", /\d$/.test(wanted) ? "(?!\\d)" : ""];
  return wanted && new RegExp(before + escaped + after, "u").exec(whole);
}

/** Puts the cursor in the call or the step that is open, on the text that was asked about. */
export function showFound() {
  const place = one("[data-found]");
  if (!place) return;
  const controls = all("textarea, input:not([type])", place);
  const matches = controls.map((each) => matchIn(each.value, place.dataset.found));
  const match = matches.find(Boolean);
  const control = match ? controls[matches.indexOf(match)] : place.closest(".event") && controls[0];
  control?.closest(".message")?.querySelector("[data-edit]")?.click();
  place.closest(".event")?.scrollIntoView({ block: "center" });
  control?.focus();
  if (match) control.setSelectionRange(match.index, match.index + match[0].length);
}
