// One column's values: their order, and which of them mean that there is no answer.

import { byId, element, fill, keepingFocus } from "./dom.js";

const PREVIEWED = 8; // values in a line of text
const PLAIN_NUMBER = /^-?(0|[1-9]\d{0,14})(\.\d+)?$/;

export function preview(levels, ordered) {
  const shown = levels.slice(0, PREVIEWED).map((level) => abbreviate(String(level)));
  const more = levels.length > PREVIEWED ? ` and ${levels.length - PREVIEWED} more` : "";
  return shown.join(ordered ? " < " : ", ") + more;
}

/** Text that is plainly a number becomes one. The service compares cells by value, so either would match. */
export const typed = (text) => (PLAIN_NUMBER.test(text) ? Number(text) : text);

export const splitList = (text) => text.split(",").map((item) => item.trim()).filter(Boolean);

const abbreviate = (text) => (text.length > 60 ? `${text.slice(0, 29)}…${text.slice(-29)}` : text);

export class ValueEditor {
  /** `choices` are those of an earlier editor of this column, and are kept as far as they still apply. */
  constructor(column, id, choices, onChange) {
    Object.assign(this, { column, id, onChange, isResponse: false });
    const levels = column.levels ?? [];
    const sameLevels = choices?.order.length === levels.length && choices.order.every((one) => levels.includes(one));
    const ordered = Boolean(sameLevels && choices.ordered);
    this.choices = {
      order: ordered ? choices.order : [...new Set([...(column.suggested_order ?? []), ...levels])],
      ordered, // whether the person has set or accepted `order`
      missing: (choices?.missing ?? []).filter((level) => levels.includes(level)),
      codes: choices?.codes ?? "",
      real: Boolean(sameLevels && choices.real), // whether they vouch for the values that are not missing
    };
    this.summary = element("summary", { id, "aria-describedby": `${id}-error` });
    this.body = element("div");
    this.node = element(
      "details",
      { class: "values", "data-column": column.name, ontoggle: () => this.body.childElementCount || this.draw() },
      this.summary,
      element("div", { id: `${id}-error`, class: "error" }),
      this.body,
    );
    this.draw();
  }

  /** The response's values are always in view, since their order decides the sign of every estimate. */
  setRole(isResponse) {
    if (isResponse === this.isResponse) return;
    this.isResponse = this.node.open = isResponse;
    this.draw();
  }

  open() {
    this.node.open = true;
    this.draw();
  }

  /** Text has no order until someone gives it one. The alphabetical order that is listed is never sent unasked. */
  get needsOrder() {
    return this.isResponse && !this.column.ordered && ["text", "mixed"].includes(this.column.type);
  }

  /** To give a numeric predictor levels would make it a factor. */
  get canOrder() {
    return Boolean(this.column.levels?.length) && (this.isResponse || this.column.type !== "number");
  }

  get answers() {
    return this.choices.order.filter((level) => !this.choices.missing.includes(level));
  }

  get markers() {
    return [...new Set([...this.choices.missing, ...splitList(this.choices.codes).map(typed)])];
  }

  /** This column's entry in `levels`, if it has one. Only that list can vouch for some values beside markers. */
  get levels() {
    const vouches = this.choices.real && this.markers.length > 0 && !this.needsOrder;
    return this.canOrder && (this.choices.ordered || vouches) ? this.answers : undefined;
  }

  /** Its entry in `missing_values`, where an empty list says that every value is real. */
  get missingValues() {
    return this.markers.length || this.choices.real ? this.markers : undefined;
  }

  change(choices) {
    Object.assign(this.choices, choices);
    keepingFocus(() => this.draw());
    this.onChange();
  }

  move(level, step) {
    const order = [...this.choices.order];
    const from = order.indexOf(level);
    if (order[from + step] === undefined) return;
    order.splice(from + step, 0, ...order.splice(from, 1));
    this.change({ order, ordered: true });
  }

  drawSummary() {
    const { column, choices, markers } = this;
    const ordered = this.isResponse && (choices.ordered || !this.needsOrder);
    const values = column.levels ? preview(this.answers, ordered) : column.type === "number" ? "numbers" : "text";
    const missing = markers.length ? `; missing: ${preview(markers)}` : "";
    const role = this.isResponse ? ", the response" : "";
    fill(this.summary, element("code", {}, column.name), role, element("span", { class: "aside" }, ` ${values}${missing}`));
  }

  draw() {
    this.drawSummary();
    if (!this.node.open) return fill(this.body);
    const { id, choices } = this;
    const reverse = () => this.change({ order: choices.order.toReversed(), ordered: true });
    const type = ({ target }) => {
      choices.codes = target.value;
      this.drawSummary();
      this.onChange();
    };
    fill(
      this.body,
      element("p", { class: "aside" }, this.instruction()),
      element("ol", {}, choices.order.map((level) => this.row(level))),
      this.canOrder &&
        element(
          "p",
          { class: "actions" },
          this.needsOrder && this.checkbox("ordered", "This order is right"),
          element("button", { id: `${id}-reverse`, type: "button", onclick: reverse }, "Reverse the order"),
        ),
      element(
        "div",
        { class: "field" },
        element("label", { for: `${id}-codes` }, `${choices.order.length ? "Other codes" : "Codes"} that mean missing`),
        element("input", { id: `${id}-codes`, value: choices.codes, autocapitalize: "off", oninput: type }),
        element("p", { class: "aside" }, "With commas between them, as in -99, 999."),
      ),
      this.checkbox("real", "Every other value is a real answer, even if it looks like a code"),
    );
  }

  instruction() {
    if (!this.column.levels) {
      const suspects = this.column.non_answers?.length ? ` These look like codes: ${preview(this.column.non_answers)}.` : "";
      return `It has too many distinct values to list.${suspects}`;
    }
    const marking = "Tick any value that means there is no answer.";
    if (!this.isResponse) return this.canOrder ? `The first level is the reference. ${marking}` : marking;
    if (this.choices.ordered) return `From lowest to highest. ${marking}`;
    if (this.column.ordered) return `The file gives this order, from lowest to highest. ${marking}`;
    if (this.column.suggested_order) return `The labels suggest this order, from lowest to highest. ${marking}`;
    return `${this.needsOrder ? "Put the categories in order, from" : "From"} lowest to highest. ${marking}`;
  }

  row(level) {
    const { missing, order } = this.choices;
    const id = `${this.id}-${this.column.levels.indexOf(level)}`;
    const isMissing = missing.includes(level);
    const mark = () => this.change({ missing: isMissing ? missing.filter((one) => one !== level) : [...missing, level] });
    const mover = (direction, step, arrow) => {
      const attributes = {
        id: `${id}-${direction}`,
        type: "button",
        "aria-label": `Move ${level} ${direction}`,
        "aria-disabled": order[order.indexOf(level) + step] === undefined && "true", // `disabled` would drop the focus
        onclick: () => {
          this.move(level, step);
          byId(`${id}-${direction}`).focus();
        },
      };
      return element("button", attributes, arrow);
    };
    const label = this.column.value_labels?.find(({ code }) => code === level)?.label;
    const box = { id: `${id}-missing`, type: "checkbox", checked: isMissing, "aria-label": `${level} means missing` };
    return element(
      "li",
      {},
      this.isResponse && element("span", { class: "rank" }, isMissing ? "" : `${this.answers.indexOf(level) + 1}.`),
      element(
        "span",
        { class: "level" },
        String(level),
        label && element("span", { class: "aside" }, ` ${label}`),
        this.column.non_answers?.includes(level) && element("span", { class: "aside caution" }, " looks like a non-answer"),
      ),
      element("label", { class: "check" }, element("input", { ...box, onchange: mark }), "missing"),
      this.canOrder && [mover("up", -1, "↑"), mover("down", 1, "↓")],
    );
  }

  checkbox(choice, words) {
    const onchange = ({ target }) => this.change({ [choice]: target.checked });
    const box = element("input", { id: `${this.id}-${choice}`, type: "checkbox", checked: this.choices[choice], onchange });
    return element("label", { class: "check" }, box, words);
  }
}
