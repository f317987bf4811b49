// The service's errors, each beside the control that can mend it. Nothing that was typed is touched.

import { byId, element, fill, withCode } from "./dom.js";

export function clearFaults(container) {
  for (const place of container.querySelectorAll(".error")) fill(place);
  for (const control of container.querySelectorAll("[aria-invalid]")) control.removeAttribute("aria-invalid");
}

/** Each fault has its `detail`, the `id` of a control, and perhaps a `remedy` in the page's own terms. */
export function showFaults(faults) {
  for (const id of new Set(faults.map((fault) => fault.id))) {
    const own = faults.filter((fault) => fault.id === id);
    const remedies = new Set(own.map((fault) => fault.remedy).filter(Boolean));
    fill(
      byId(`${id}-error`),
      own.map(({ detail, remedy }) => element("p", {}, withCode(remedy ? withoutJson(detail) : detail))),
      [...remedies].map((remedy) => element("p", { class: "remedy" }, remedy)),
    );
    if (byId(id).matches("input, select")) byId(id).setAttribute("aria-invalid", "true");
    byId(id).closest("details")?.setAttribute("open", "");
  }
  const first = document.querySelector(faults.map((fault) => `#${fault.id}`).join());
  first.focus(); // a screen reader then reads the error, which describes the control
  byId(`${first.id}-error`).scrollIntoView({ block: "nearest" });
}

/** A message up to the sentence in which it begins to advise a program on the fields of its request. */
function withoutJson(detail) {
  const advice = detail.search(/"(missing|missing_values|levels)": /);
  const end = advice < 0 ? -1 : detail.lastIndexOf(". ", advice);
  return end < 0 ? detail : detail.slice(0, end + 1);
}

/** The keys of a JSON pointer. */
function keysOf(pointer) {
  return pointer.split("/").slice(1).map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
}

/** Of an upload. */
export function placeReadingFault({ pointer, detail }) {
  const [place, option] = keysOf(pointer);
  return { detail, id: place === "query" && byId(`read-${option}`) ? `read-${option}` : "file" };
}

/** Of a job. `editorOf` gives the editor of a column's values, and puts it in view. */
export function placeModelFault({ pointer, detail }, columns, editorOf) {
  const [field, key] = keysOf(pointer);
  const namesColumn = ["levels", "data_levels", "missing_values"].includes(field);
  if (field === "dataset" && detail.includes('"missing": "drop"') && !detail.includes("missing_values")) {
    return { detail, id: "missing", remedy: "Tick “Drop incomplete rows”, or fill in the file and choose it again." };
  }
  const editor = editorOf(namesColumn ? key : field === "dataset" ? columnIn(detail, columns) : undefined);
  if (editor) return { detail, id: editor.id, remedy: remedyFor(editor, field, detail) };
  if (field === "dataset") return { detail, id: "file" };
  const id = [`${field}-${key}`, field].find((id) => byId("model").contains(byId(`${id}-error`)));
  return { detail, id: id ?? "fit" };
}

/** A fault in a data set points at the whole of it, and its words name the column, abbreviated if it is long. */
function columnIn(detail, columns) {
  const quoted = /\b[Cc]olumn ("(?:[^"\\]|\\.)*")/.exec(detail);
  if (!quoted) return undefined;
  const pieces = JSON.parse(quoted[1]).split("…");
  const isAbbreviated = (name) => pieces.length > 1 && pieces.every((piece) => name.includes(piece));
  const found = columns.includes(pieces.join("…")) ? [pieces.join("…")] : columns.filter(isAbbreviated);
  return found.length === 1 ? found[0] : undefined;
}

function remedyFor(editor, field, detail) {
  const marking = detail.includes("missing_values") && field !== "missing_values";
  const unordered = editor.needsOrder && editor.canOrder && !editor.choices.ordered;
  return [
    marking && "Below, mark the values that mean missing, or tick that they are real answers.",
    unordered && (marking || field === "levels") && "Put the categories in order, or tick “This order is right”.",
  ].filter(Boolean).join(" ");
}
