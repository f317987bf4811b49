// Keeps the region #live up to date. The service renders it again, and only what differs is changed in the
// page, so that the focus, a selection and the scroll position all stay.

import { call, send } from "./api.js";
import { byId, fill, keepingFocus, localTime } from "./dom.js";

const RETRY_SECONDS = 3;

/** The region of the page at this address. */
export async function fetchRegion(source) {
  const page = new DOMParser().parseFromString(await send(source), "text/html");
  return showLocalTimes(page.getElementById("live"));
}

export function showLocalTimes(region) {
  for (const time of region.querySelectorAll("time")) time.textContent = localTime(time.dateTime);
  return region;
}

/** Refreshes every `data-refresh` seconds. Returns whether that became 0, or else the thing was deleted. */
export async function follow(region, source) {
  region.addEventListener("click", cancelOnClick);
  let seconds = Number(region.dataset.refresh);
  let { job } = region.dataset;
  while (seconds) {
    await pause(seconds, job);
    try {
      const fresh = await fetchRegion(source);
      keepingFocus(() => patch(region, fresh));
      fill(byId("connection"));
      seconds = Number(region.dataset.refresh);
    } catch (error) {
      const gone = error.status === 404;
      const message = gone ? "This has been deleted." : `This page may be out of date. ${error.message}`;
      if (byId("connection").textContent !== message) fill(byId("connection"), message);
      if (gone) return false;
      [seconds, job] = [RETRY_SECONDS, null]; // or a job that has ended would have it retry without a pause
    }
  }
  return true;
}

/** The end of the job at this address, if any, cuts it short. A hidden tab asks for nothing until it is shown. */
async function pause(seconds, job) {
  await new Promise((resolve) => {
    setTimeout(resolve, 1000 * seconds);
    if (!job || document.hidden) return;
    // A failure is left for the refresh to report.
    call(job, { headers: { Prefer: `wait=${seconds}` } }).then(({ finished_at }) => finished_at && resolve(), () => {});
  });
  if (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}

async function cancelOnClick({ target }) {
  const { cancel, confirm } = target.dataset;
  if (!cancel || (confirm && !window.confirm(confirm))) return;
  await send(cancel, { method: "POST" }).catch((error) => fill(byId("connection"), error.message));
}

/** Makes `node` the same as `fresh`. An element with `data-keep` holds what a person has typed. */
function patch(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
    return;
  }
  if (node.hasAttribute("data-keep") || node.isEqualNode(fresh)) return;
  for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);

  // A child is matched by its id, or else with the first unmatched one of its type that has none.
  const unmatched = [...node.childNodes];
  const children = [...fresh.childNodes].map((child) => {
    const index = unmatched.findIndex((old) => old.nodeName === child.nodeName && old.id === child.id);
    if (index < 0) return child;
    const [old] = unmatched.splice(index, 1);
    patch(old, child);
    return old;
  });
  for (const old of unmatched) old.remove();
  children.forEach((child, index) => {
    // To move an element is to blur it. So the others make way for the one that holds the focus.
    if (child.contains(document.activeElement)) while (node.childNodes[index] !== child) node.childNodes[index].remove();
    if (node.childNodes[index] !== child) node.insertBefore(child, node.childNodes[index] ?? null);
  });
}
