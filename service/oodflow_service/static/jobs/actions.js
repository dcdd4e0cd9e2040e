// What can be done to a job.

import { call } from "../api.js";

export const cancelJob = (job) => call(`v1/jobs/${job.id}`, { method: "DELETE" });
export const eraseJob = (job) => call(`v1/jobs/${job.id}?erase=true`, { method: "DELETE" });
