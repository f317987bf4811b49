// A request as curl and as Python. Every name and value is quoted, so that none can end its string.

const WAIT_SECONDS = 60; // the longest that the service holds a reply

/**
 * `request` has the `service`'s address, the job's `body`, whether it `needsKey`, and perhaps an `upload` to make
 * first, with the file's `name` and the `options` for reading it.
 */
export function asCurl({ service, body, needsKey, upload }) {
  const key = needsKey ? ['-H "Authorization: Bearer $ORDFIT_API_KEY"'] : [];
  const command = (path, ...lines) => [`curl ${shell(service + path)}`, ...key, ...lines].join(" \\\n  ");
  const { dataset, ...model } = body;
  const fields = Object.entries(upload ? model : body).map(([name, value]) => `    "${name}": ${json(value)}`);
  const rest = `${fields.join(",\n")}}`;
  const headers = `-H 'Content-Type: application/json' -H 'Prefer: wait=${WAIT_SECONDS}'`;
  if (!upload) return command("v1/jobs", headers, `-d ${shell(`{\n${rest}`)}`);

  const file = `-sS -H 'Content-Type: application/octet-stream' --data-binary ${shell(`@./${upload.name}`)}`;
  const path = `v1/datasets${queryString(upload.options)}`;
  const uploading = `dataset=$(${command(path, file)} |\n  sed 's/^{"id":"\\([^"]*\\)".*/\\1/')`;
  return `${uploading}\n${command("v1/jobs", headers, `-d '{"dataset": "'"$dataset"${shell(`",\n${rest}`)}`)}`;
}

export function asPython({ service, body, upload }) {
  const { formula, dataset, ...options } = body;
  const keywords = (values) => Object.entries(values).map(([name, value]) => `${name}=${python(value)}`);
  const fitting = [python(formula), upload ? "dataset" : python(dataset), ...keywords(options)];
  return [
    "from ordfit.client import Client",
    "",
    `client = Client(${python(service.replace(/\/$/, ""))})`,
    ...(upload ? [`dataset = client.upload(${[python(upload.name), ...keywords(upload.options)].join(", ")})`] : []),
    "fit = client.fit(",
    ...fitting.map((argument) => `    ${argument},`),
    ")",
    "print(fit)",
  ].join("\n");
}

/** An option that is a list is repeated. */
export function queryString(options) {
  const pairs = Object.entries(options).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

/** Within single quotes a POSIX shell takes every character as it is, except the single quote. */
function shell(text) {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

const json = (value) => literal(value, String);
const python = (value) => literal(value, (truth) => (truth ? "True" : "False"));

/** JSON's text and numbers are also Python's. */
function literal(value, boolean) {
  if (Array.isArray(value)) return `[${value.map((item) => literal(item, boolean)).join(", ")}]`;
  if (typeof value === "object") {
    const items = Object.entries(value).map(([key, item]) => `${literal(key)}: ${literal(item, boolean)}`);
    return `{${items.join(", ")}}`;
  }
  if (typeof value === "boolean") return boolean(value);
  // Invisible characters are spelt out, since copying may change them, and some reorder the text around them.
  const escape = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value).replace(/[\u007f-\u00a0\u2028-\u202f\u2066-\u2069\ufeff]/g, escape);
}
