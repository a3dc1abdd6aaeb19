// The list of threads, and taking one.

import { all, call, fill, one, toast } from "./shared.js";

export async function pollList(list) {
  const query = location.search;
  const reply = await call(list.dataset.list + query);
  if (reply.ok && query === location.search) fill(list, reply.html);
  return reply;
}

/** Puts the search and the filters into the address, from which the list is made. */
export function narrow(form) {
  const given = [...new FormData(form)].filter(([, value]) => value);
  history.replaceState(null, "", `?${new URLSearchParams(given)}`);
}

// The address names the row in focus, so that a reload or the way back from a thread finds it again.
document.addEventListener("focusin", ({ target }) => {
  if (!target.matches("[data-list] [data-row]")) return;
  history.replaceState(null, "", `#${new URLSearchParams({ row: target.dataset.key })}`);
});

export function returnToRow() {
  const wanted = new URLSearchParams(location.hash.slice(1));
  all("[data-list] [data-row]").find((row) => row.dataset.key === wanted.get("row"))?.focus();
  if (!wanted.has("end")) return;
  toast("There is no further free thread in this list.");
  history.replaceState(null, "", location.pathname + location.search);
}

document.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-take]");
  if (!button) return;
  const holder = one("[data-holder]");
  const reply = await call(`${holder.dataset.holder}/${button.dataset.take}`, { instead_of: button.dataset.from });
  if (!reply.ok) return toast(reply.message);
  const hadFocus = holder.contains(document.activeElement);
  fill(holder, reply.holder);
  if (hadFocus) one("button", holder).focus();
});
