// The form's first step: uploading a file, and showing how it was read.

import { call, Refusal, send } from "./api.js";
import { byId, counted, element, fill, localTime, withCode } from "./dom.js";
import { clearFaults, placeReadingFault, showFaults } from "./faults.js";
import { queryString } from "./snippets.js";
import { preview, splitList, typed } from "./values.js";

const SHOWN_COLUMNS = 15; // so that the formula stays a few key presses away
const EARLIER_FILES = 10;
const LONGEST_NAME = 200; // that the service takes
const UNLISTED = { number: "numbers", text: "text", mixed: "numbers and text", empty: "none" };

export class DataStep {
  /** `onChange` is called when there is another data set, and `onPick` with a column's name. */
  constructor(onChange, onPick) {
    Object.assign(this, { onChange, onPick });
    this.dataset = null;
    this.upload = null; // the file's `name`, and the `options` that it was read with, if they are known
    this.disposable = false; // whether this page uploaded the data set, and nothing has used it yet
    this.ready = Promise.resolve();
    this.turn = 0;
    this.file = null;
    // Emptied first, or choosing the same file again after mending it would be no change.
    byId("file").addEventListener("click", ({ target }) => (target.value = ""));
    byId("file").addEventListener("change", ({ target }) => {
      if (!target.files.length) return;
      [this.file] = target.files;
      this.read();
    });
    byId("reading").addEventListener("submit", (event) => {
      event.preventDefault();
      this.read();
    });
    byId("find-column").addEventListener("input", () => this.drawColumns());
    byId("earlier").addEventListener("toggle", ({ target }) => target.open && this.drawEarlier());
  }

  read() {
    const { file } = this;
    if (!file) return showFaults([{ id: "file", detail: "Choose the file, and it is read with these options." }]);
    const options = readingOptions();
    this.load(`Reading ${file.name}…`, async () => {
      await checkReadable(file);
      const name = file.name.slice(0, LONGEST_NAME).toWellFormed();
      const request = { method: "POST", headers: { "Content-Type": "application/octet-stream" }, body: file };
      const dataset = await call(`v1/datasets${queryString({ name, ...options })}`, request);
      return { dataset, upload: { name: file.name, options }, disposable: true };
    });
  }

  /** A stored data set, such as the one that was in use before the page was left. */
  open(id, upload = null, disposable = false) {
    this.file = null;
    byId("file").value = "";
    this.load("Opening the data…", async () => ({ dataset: await call(`v1/datasets/${id}`), upload, disposable }));
  }

  /** Until the new data is read there is none, so that no model is fitted to the file before by mistake. */
  load(status, fetchData) {
    const turn = ++this.turn;
    clearFaults(byId("file").closest("section"));
    this.set({}, status);
    this.ready = fetchData().then(
      (loaded) => (turn === this.turn ? this.set(loaded) : discard(loaded)),
      (error) => {
        if (turn !== this.turn) return;
        this.set({});
        showFaults(error.faults.map(placeReadingFault));
      },
    );
  }

  set({ dataset = null, upload = null, disposable = false }, status = "") {
    discard(this);
    Object.assign(this, { dataset, upload, disposable });
    byId("dataset").hidden = !dataset;
    fill(byId("data-status"), dataset ? describe(dataset) : status);
    if (dataset) {
      fill(byId("notes"), dataset.notes.map((note) => element("li", {}, withCode(note))));
      byId("find").hidden = dataset.columns.length <= SHOWN_COLUMNS;
      byId("find-column").value = "";
      this.drawColumns();
    }
    this.onChange();
  }

  drawColumns() {
    const wanted = byId("find-column").value.trim().toLowerCase();
    const found = this.dataset.columns.filter(({ name, title }) => `${name} ${title ?? ""}`.toLowerCase().includes(wanted));
    fill(byId("columns").tBodies[0], found.slice(0, SHOWN_COLUMNS).map((column) => this.columnRow(column)));
    const more = found.length - SHOWN_COLUMNS;
    const note = more > 0 ? `And ${counted(more, "more column")}: find one by its name.` : found.length ? "" : "No column matches.";
    fill(byId("more-columns"), note);
  }

  columnRow({ name, title, type, levels, ordered, missing, non_answers, problem }) {
    // The problem's own words are for a program, and come back beside the column's values if it is not mended.
    const caution = non_answers?.length ? `May mean no answer: ${preview(non_answers)}` : problem;
    const button = element("button", { type: "button", onclick: () => this.onPick(name) }, name);
    return element(
      "tr",
      {},
      element("th", { scope: "row" }, button, title && element("p", { class: "aside" }, title)),
      element(
        "td",
        {},
        levels?.length ? preview(levels, ordered) : UNLISTED[type],
        caution && element("p", { class: "caution" }, withCode(caution)),
      ),
      element("td", {}, missing.toLocaleString("en")),
    );
  }

  async drawEarlier() {
    const list = byId("earlier-files");
    try {
      const { items } = await call(`v1/datasets?limit=${EARLIER_FILES}`);
      fill(list, items.length ? items.map((dataset) => this.earlierRow(dataset)) : element("li", {}, "There is none."));
    } catch (error) {
      fill(list, element("li", { class: "failure" }, error.message));
    }
  }

  earlierRow(dataset) {
    const use = () => {
      if (dataset.id !== this.dataset?.id) this.open(dataset.id);
      byId("earlier").open = false;
      byId("earlier").firstElementChild.focus();
    };
    const remove = async () => {
      if (!confirm(`Delete ${nameOf(dataset)} from the service? The jobs that used it keep their results.`)) return;
      try {
        await send(`v1/datasets/${dataset.id}`, { method: "DELETE" });
      } catch (error) {
        return showFaults(error.faults.map(placeReadingFault));
      }
      if (dataset.id === this.dataset?.id) {
        this.disposable = false;
        byId("file").value = "";
        this.set({});
      }
      byId("earlier").firstElementChild.focus();
      this.drawEarlier();
    };
    const button = (words, onclick) =>
      element("button", { type: "button", "aria-label": `${words} ${nameOf(dataset)}`, onclick }, words);
    const about = element("span", { class: "aside" }, ` ${counted(dataset.rows, "row")}, ${localTime(dataset.created_at)}`);
    return element("li", {}, element("span", {}, nameOf(dataset), about), button("Use", use), button("Delete", remove));
  }
}

/** A browser reports a failure to read the file as it does a lost connection, so this finds it out first. */
async function checkReadable(file) {
  try {
    await file.slice(0, 1).arrayBuffer();
  } catch {
    throw new Refusal(0, "The file has changed or moved since it was chosen. Choose it again.");
  }
}

function readingOptions() {
  const given = [...byId("reading").elements].filter((control) => control.name && control.value.trim());
  const parsers = { array: splitList, integer: (text) => typed(text.trim()) };
  return Object.fromEntries(given.map(({ name, value, dataset }) => [name, (parsers[dataset.kind] ?? String)(value)]));
}

/** An upload that was replaced before anything used it is of no use to anyone. If this fails, it only stays. */
function discard({ dataset, disposable }) {
  if (disposable) send(`v1/datasets/${dataset.id}`, { method: "DELETE" }).catch(() => {});
}

const nameOf = (dataset) => dataset.name ?? "A data set without a name";

function describe(dataset) {
  const size = `${counted(dataset.rows, "row")} and ${counted(dataset.columns.length, "column")}`;
  return `${nameOf(dataset)} has ${size}.`;
}
