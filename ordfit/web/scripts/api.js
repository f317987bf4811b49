// Calls to the public API. Where the service has keys, the browser adds the login that it was given.

const UNREACHABLE = "The service does not answer. Check that it is running, and try again.";

/** An error of the API, or the lack of an answer. Each of its `faults` has a `pointer` and a `detail`. */
export class Refusal extends Error {
  constructor(status, detail, faults = []) {
    super(detail);
    this.status = status;
    this.faults = faults.length ? faults : [{ pointer: "", detail }];
  }
}

/** The whole address of a path such as "v1/jobs", without any login that the page's own address holds. */
export function address(path) {
  const url = new URL(path, document.baseURI);
  url.username = url.password = "";
  return url.href;
}

/** The text of the reply. */
export async function send(path, options = {}) {
  let response, text;
  try {
    response = await fetch(address(path), options);
    text = await response.text();
  } catch {
    throw new Refusal(0, UNREACHABLE);
  }
  if (response.ok) return text;
  if (response.headers.get("Content-Type") !== "application/problem+json") {
    throw new Refusal(response.status, `A proxy in front of the service answered with error ${response.status}.`);
  }
  const problem = JSON.parse(text);
  throw new Refusal(response.status, problem.detail, problem.errors);
}

export async function call(path, options) {
  return JSON.parse(await send(path, options), keepLongIntegers);
}

export function post(path, body, headers = {}) {
  const options = { method: "POST", headers: { "Content-Type": "application/json", ...headers } };
  return call(path, { ...options, body: JSON.stringify(body) });
}

/** A double would round an integer beyond 2^53. As text it stays exact, and still names the same level. */
function keepLongIntegers(_key, value, { source } = {}) {
  return typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? source : value;
}
