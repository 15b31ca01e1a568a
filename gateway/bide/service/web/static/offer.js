// An unmet policy, with its counteroffer to accept, or the query to cancel.

import * as api from "./api.js";
import { confirmRemoval } from "./confirm.js";
import { button, element, fill } from "./dom.js";
import { attempt } from "./notice.js";
import { shortfallOf } from "./plan.js";

export class Offer {
  #words = element("div");
  #accept;
  #query = null;
  // The gateway refuses this text unless it is still on offer.
  #shownText = null;

  constructor(onChange) {
    const accept = async () => {
      const { name } = this.#query;
      // Until the offer goes or changes, so that a double click does not accept it twice.
      this.#accept.disabled = true;
      const change = () => api.accept(name, this.#shownText);
      if (!(await attempt(change, `Revised ${name} as offered.`))) this.#accept.disabled = false;
      onChange();
    };
    const cancel = async () => {
      const { name, text } = this.#query;
      if (!(await confirmRemoval(this.#query))) return;
      await attempt(() => api.remove(name, text), `Removed ${name}. Its results stay in the store.`);
      onChange();
    };
    this.#accept = button("button.primary", accept, "Accept");
    const choices = [this.#accept, button("button.danger", cancel, "Cancel the query")];
    this.element = element("div.banner.offer", this.#words, element("div.choices", ...choices));
  }

  show(query, control) {
    const isUnmet = control?.state === "unmet";
    const text = (isUnmet && control.counteroffer?.text) || null;
    if (text !== this.#shownText) this.#accept.disabled = false;
    [this.#query, this.#shownText] = [query, text];
    this.element.hidden = !isUnmet;
    this.#accept.hidden = text === null;
    if (isUnmet) fill(this.#words, ...shortfallOf(control));
  }
}
