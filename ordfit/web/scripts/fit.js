// The form: from a file and a formula to a job, and on to its report.

import { address, post, Refusal } from "./api.js";
import { DataStep } from "./dataset.js";
import { byId, counted, element, fill, keepingFocus, withCode } from "./dom.js";
import { clearFaults, placeModelFault, showFaults } from "./faults.js";
import { namesIn, withColumn } from "./formula.js";
import { fetchRegion, follow } from "./live.js";
import { asCurl, asPython } from "./snippets.js";
import { preview, typed, ValueEditor } from "./values.js";

const DRAFT = `ordfit form at ${location.pathname}`; // kept for as long as the tab is open
const QUICK_FIT = { Prefer: "wait=1" }; // a fit that ends so soon goes straight to its report

const form = byId("model");
const controls = [...form.elements].filter((control) => control.name);
const columnLists = controls.filter((control) => "columns" in control.dataset);
const data = new DataStep(onDataset, onPick);
const choices = new Map(); // by column, for its editor; they outlast the data set, as its file may be read again
const faulty = new Set(); // the columns that errors have named
let choicesFile; // the name of the file that `choices` are for
let editors = new Map(); // by column, made when first needed
let shown = []; // the editors that are in view, and so part of the request
let busy = false;

function onDataset() {
  editors = new Map();
  faulty.clear();
  if (data.dataset && data.dataset.name !== choicesFile) {
    choices.clear(); // in another file, the same code may be a real answer
    choicesFile = data.dataset.name;
  }
  for (const list of columnLists) offerColumns(list, list.value);
  clearFaults(form);
  update();
}

/** The chosen column stays even if this data lacks it, so that it is refused rather than silently left out. */
function offerColumns(list, chosen) {
  const names = [...new Set(["", ...columnNames(), chosen])];
  fill(list, names.map((name) => new Option(name || "none", name, false, name === chosen)));
}

function onPick(name) {
  byId("formula").value = withColumn(byId("formula").value, name);
  update();
}

function columnNames() {
  return data.dataset?.columns.map((column) => column.name) ?? [];
}

function editorOf(name) {
  if (editors.has(name)) return editors.get(name);
  const index = data.dataset?.columns.findIndex((column) => column.name === name) ?? -1;
  if (index < 0) return undefined;
  const editor = new ValueEditor(data.dataset.columns[index], `column-${index}`, choices.get(name), update);
  choices.set(name, editor.choices);
  return editors.set(name, editor).get(name);
}

/** Brings the editors, the code and the saved draft into line with what has been typed. */
function update() {
  const columns = columnNames();
  const { response, others } = namesIn(byId("formula").value, columns);
  const inDisc = namesIn(`~ ${byId("disc").value}`, columns).others;
  const wanted = [...new Set([response, ...others, ...inDisc, ...faulty])].map(editorOf).filter(Boolean);
  for (const editor of wanted) editor.setRole(editor.column.name === response);
  if (wanted.length !== shown.length || wanted.some((editor, index) => editor !== shown[index])) {
    keepingFocus(() => fill(byId("values"), wanted.map((editor) => editor.node)));
  }
  shown = wanted;
  if (!busy) fill(byId("outcome"));

  byId("code").hidden = !data.dataset;
  byId("with-upload").parentElement.hidden = !data.upload;
  if (data.dataset) {
    const upload = byId("with-upload").checked ? data.upload : null;
    const request = { service: address("./"), body: jobBody(), needsKey: form.dataset.needsKey === "true", upload };
    fill(byId("curl"), asCurl(request));
    fill(byId("python"), asPython(request));
  }
}

/** Only what differs from the API's defaults. The file's name is a tag, so that the list of jobs shows it. */
function jobBody() {
  const body = { formula: byId("formula").value.trim(), dataset: data.dataset.id };
  for (const [field, entry] of [["levels", "levels"], ["missing_values", "missingValues"]]) {
    const given = shown.filter((editor) => editor[entry]).map((editor) => [editor.column.name, editor[entry]]);
    if (given.length) body[field] = Object.fromEntries(given);
  }
  for (const control of controls) {
    const text = control.tagName === "SELECT" ? control.value : valueOf(control).trim();
    if (!text || text === control.dataset.default) continue;
    // A phone's keypad may offer only a decimal comma.
    const value = control.dataset.kind === "number" ? typed(text.replace(",", ".").replace(/^\./, "0.")) : text;
    const [field, inner] = control.name.split("-");
    body[field] = inner ? { ...body[field], [inner]: value } : value;
  }
  if (data.dataset.name) body.tags = [data.dataset.name];
  return body;
}

const valueOf = (control) => (control.type === "checkbox" && !control.checked ? "" : control.value);

/**
 * `levels` vouches that each value is a real answer, but to put "Don't know" in its place in a list is not to
 * say so. As `data_levels`, the same lists are still searched for non-answers.
 */
async function checkAnswers(body) {
  const lists = Object.entries(body.levels ?? {});
  const doubted = lists.filter(([name]) => !choices.get(name).real);
  if (!doubted.length) return;
  const levels = Object.fromEntries(lists.filter((list) => !doubted.includes(list)));
  const data_levels = Object.fromEntries(doubted.map(([name]) => [name, choices.get(name).order]));
  await post("v1/validations", { ...body, levels, data_levels });
}

/** Runs one action at a time on the job's body, and shows its errors. */
async function act(action) {
  if (busy) return;
  setBusy(true);
  clearFaults(form);
  fill(byId("progress"));
  fill(byId("outcome"), "Checking the model against the data…");
  try {
    await data.ready;
    if (!data.dataset) {
      fill(byId("outcome"));
      // A file that could not be read keeps its own error.
      const unread = document.querySelector("#file[aria-invalid], #reading [aria-invalid]");
      return unread ? unread.focus() : showFaults([{ id: "file", detail: "Choose a file first." }]);
    }
    clearFaults(byId("file").parentElement);
    const body = jobBody();
    await checkAnswers(body);
    await action(body);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    fill(byId("outcome"));
    showFaults(error.faults.map((fault) => placeModelFault(fault, columnNames(), reveal)));
  } finally {
    setBusy(false);
  }
}

function setBusy(value) {
  busy = value;
  for (const id of ["fit", "check"]) byId(id).setAttribute("aria-disabled", value);
}

function reveal(name) {
  const editor = editorOf(name);
  if (editor && !shown.includes(editor)) {
    faulty.add(name);
    update();
  }
  editor?.open();
  return editor;
}

async function check(body) {
  const model = await post("v1/validations", body);
  const dropped = model.dropped_rows ? `, after dropping ${counted(model.dropped_rows, "incomplete row")}` : "";
  const size = `${counted(model.parameters.length, "parameter")} to ${counted(model.observations, "observation")}`;
  fill(
    byId("outcome"),
    element("p", {}, `The model is ready. It fits ${size}${dropped}.`),
    element("p", {}, `Categories: ${preview(model.categories, true)}`),
    model.warnings.map(({ message }) => element("p", { class: "caution" }, withCode(message))),
  );
}

/** The form stays in place while the job runs, so that a fit that fails can be changed and sent again. */
async function fit(body) {
  const job = await post("v1/jobs", body, QUICK_FIT);
  data.disposable = false;
  let report = job.links.report?.slice(1);
  if (!report) {
    const region = await fetchRegion(`jobs/${job.id}`);
    fill(byId("outcome"));
    fill(byId("progress"), region);
    region.scrollIntoView({ block: "nearest" });
    await follow(region, `jobs/${job.id}`);
    report = region.dataset.report;
  }
  if (report) {
    fill(byId("outcome"), "Drawing the report…");
    location.assign(address(report));
  }
}

/** Back from the report, or after a reload, the form is as it was left. */
function saveDraft() {
  const draft = {
    fields: Object.fromEntries(controls.map((control) => [control.name, valueOf(control)])),
    choices: [...choices],
    choicesFile,
    data: data.dataset && [data.dataset.id, data.upload, data.disposable],
  };
  sessionStorage.setItem(DRAFT, JSON.stringify(draft));
}

function restoreDraft() {
  const draft = JSON.parse(sessionStorage.getItem(DRAFT));
  if (!draft) return;
  for (const control of controls.filter(({ name }) => name in draft.fields)) {
    if (control.type === "checkbox") control.checked = Boolean(draft.fields[control.name]);
    else if (columnLists.includes(control)) offerColumns(control, draft.fields[control.name]);
    else control.value = draft.fields[control.name];
  }
  choicesFile = draft.choicesFile;
  for (const [name, own] of draft.choices) choices.set(name, own);
  if (draft.data) data.open(...draft.data);
}

/** Where the clipboard is closed to the page, as over plain HTTP, the selection is there to be copied. */
async function copy({ target }) {
  getSelection().selectAllChildren(byId(target.dataset.copy));
  data.disposable = false; // the code names it
  await navigator.clipboard?.writeText(byId(target.dataset.copy).textContent);
  fill(target, navigator.clipboard ? "Copied" : "Selected");
  target.addEventListener("blur", () => fill(target, "Copy"), { once: true });
}

form.addEventListener("input", ({ target }) => target.name && update());
form.addEventListener("submit", (event) => {
  event.preventDefault();
  act(fit);
});
byId("check").addEventListener("click", () => act(check));
byId("with-upload").addEventListener("change", update);
for (const button of document.querySelectorAll("[data-copy]")) button.addEventListener("click", copy);
addEventListener("pagehide", saveDraft);
document.addEventListener("visibilitychange", saveDraft); // a phone may discard a hidden tab without a pagehide
addEventListener("pageshow", ({ persisted }) => persisted && update());
restoreDraft();
