// @ts-check
// The states that containers and nodes pass through, in order.

export const unfinishedContainerStates = ["pending", "queued", "locked", "running"];
export const finishedContainerStates = ["complete", "failed", "cancelled"];

export const nodeStates = ["launching", "booting", "idle", "busy", "draining", "terminating"];
