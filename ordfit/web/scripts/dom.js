// Building elements. Text only ever goes into text nodes, so a user's text is never read as markup.

export const byId = (id) => document.getElementById(id);

/** An attribute that starts with "on" is a listener. False, null and undefined are left out. */
export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (isGiven(value)) node.setAttribute(name, value === true ? "" : value);
  }
  fill(node, ...children);
  return node;
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(isGiven));
}

/** A message of the service, with the fields that it names set as code. */
export function withCode(message) {
  return message.split(/`([a-z_.: ]+)`/).map((part, index) => (index % 2 ? element("code", {}, part) : part));
}

export function counted(amount, noun) {
  return `${amount.toLocaleString("en")} ${noun}${amount === 1 ? "" : "s"}`;
}

/** Runs a change to the page. If that moves or replaces the focused element, the one with its id takes over. */
export function keepingFocus(change) {
  const focused = document.activeElement;
  change();
  if (focused?.id && document.activeElement !== focused) byId(focused.id)?.focus({ preventScroll: true });
}

export function localTime(iso) {
  return new Date(iso).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
}

const isGiven = (value) => value !== false && value !== null && value !== undefined;
