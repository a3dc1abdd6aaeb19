// The keyboard.

import { all, one } from "./shared.js";

function pressMain(form, target) {
  // Someone who has typed a reason for rejecting does not mean to approve.
  const buttons = all(target.closest(".rejecting[open]") ? ".rejecting button" : "button.primary", form);
  buttons.findLast((button) => button.offsetParent)?.click();
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const form = target.closest("[data-thread], [data-graph]") ?? one("[data-thread]");
  const isCommand = event.ctrlKey || event.metaKey;
  if (key === "Enter" && event.repeat && (isCommand || !target.matches("textarea"))) {
    event.preventDefault(); // A key that is held must not decide what appears next.
  } else if (key === "Enter" && isCommand && form) {
    event.preventDefault();
    pressMain(form, target);
  } else if (key === "Enter" && target.matches("[data-thread] input:not([type=search])")) {
    event.preventDefault(); // Otherwise Enter in a number would approve the thread.
  } else if (key === "Escape" && target.matches("input, textarea, select")) {
    target.blur();
  } else if (target.matches("input:not([type=radio], [type=checkbox]), textarea, select") || isCommand || event.altKey) {
    return;
  } else if (key === "j" || key === "k") {
    const rows = all("[data-row]").filter((row) => row.checkVisibility());
    rows[Math.max(rows.indexOf(target) + (key === "j" ? 1 : -1), 0)]?.focus();
  } else if (!event.repeat) {
    const named = all("[aria-keyshortcuts]").find((element) => element.ariaKeyShortcuts === key);
    if (named) event.preventDefault();
    named?.[named.matches("input") ? "focus" : "click"]();
  }
});

// By the second half of a double click, the same button may stand for the next pause.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button.primary, button.danger")) event.preventDefault();
});
