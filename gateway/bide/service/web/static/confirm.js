// Asks before a query is removed, in a way that a double tap cannot answer.

import { byId, fill } from "./dom.js";

// Longer than the gap between the two halves of a double tap.
const DEAF_MS = 700;

const dialog = byId("removal");
const [yes, no] = ["removal-yes", "removal-no"].map(byId);

yes.addEventListener("click", () => dialog.close("yes"));
no.addEventListener("click", () => dialog.close());

export async function confirmRemoval({ name, text }) {
  if (dialog.open) return false;
  fill(byId("removal-title"), `Remove ${name}?`);
  fill(byId("removal-text"), text);
  dialog.returnValue = "";
  yes.disabled = no.disabled = true;
  const timer = setTimeout(() => {
    yes.disabled = no.disabled = false;
    no.focus();
  }, DEAF_MS);
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  clearTimeout(timer);
  return dialog.returnValue === "yes";
}
