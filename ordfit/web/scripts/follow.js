// The list of jobs and a job's own page, which keep themselves up to date.

import { address } from "./api.js";
import { byId } from "./dom.js";
import { follow, showLocalTimes } from "./live.js";

const region = showLocalTimes(byId("live"));
const wasUnfinished = Number(region.dataset.refresh) > 0;
await follow(region, region.dataset.source ?? location.href);
// At the report's own address, the job may also have ended while this page was made.
if (region.dataset.report && (wasUnfinished || location.pathname.endsWith("/report"))) {
  location.replace(address(region.dataset.report));
}
