// Asking the server.

import { query } from "./address.js";

export const url = (path, fields = {}) => `api/${path}?${query(fields)}`;

export async function get(path, fields, signal) {
  const response = await fetch(url(path, fields), { signal }).catch((error) => {
    throw signal?.aborted ? error : new Error("pipe ui is not responding. Start it again, and open the new address.");
  });
  if (!response.ok) throw new Error(await response.text());
  const data = await response.json();
  signal?.throwIfAborted();
  return data;
}

/** Gives a function that starts `work` with a signal, and cancels its earlier call. */
export function latest(lifetime, work) {
  let running;
  return (...values) => {
    running?.abort();
    running = new AbortController();
    return work(AbortSignal.any([lifetime, running.signal]), ...values);
  };
}

/** Calls `work` until it gives false. Slow work is repeated less often, to leave the machine to the tasks. */
export async function poll(signal, work) {
  for (let isFirst = true; !signal.aborted; isFirst = false) {
    const began = performance.now();
    if ((isFirst || !document.hidden) && (await work()) === false) return;
    const pause = Math.max(1000, 4 * (performance.now() - began));
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
}
