/** Waiting for work that holds references, and so must not be lost track of. */

import { addAbortListener, setMaxListeners } from "node:events";

/** Any number of waits can listen to its signal, where Node would warn of a leak past ten. */
export function sharedAborter(): AbortController {
  const aborter = new AbortController();
  setMaxListeners(0, aborter.signal);
  return aborter;
}

export const neverAborted: AbortSignal = sharedAborter().signal;

/** Stops waiting, though the work goes on. `late` is given a result that came too late. */
export async function unlessAborted<T>(
  work: Promise<T>,
  signal: AbortSignal,
  late?: (result: T) => void,
): Promise<T> {
  let listener: Disposable | undefined;
  const aborted = new Promise<never>((_, reject) => {
    listener = addAbortListener(signal, () => reject(signal.reason));
  });
  try {
    return await Promise.race([work, aborted]);
  } catch (error) {
    work.then(late, () => {});
    throw error;
  } finally {
    listener?.[Symbol.dispose]();
  }
}

/** As `Promise.all`, but if one fails it waits for the rest, and gives their results to `undo`. */
export async function allOrNone<T>(
  works: readonly Promise<T>[],
  undo?: (result: T) => void,
): Promise<T[]> {
  const outcomes = await Promise.allSettled(works);
  const results = outcomes.flatMap((each) => (each.status === "fulfilled" ? [each.value] : []));
  const failure = outcomes.find((each) => each.status === "rejected");
  if (!failure) return results;
  for (const result of results) undo?.(result);
  throw failure.reason;
}
