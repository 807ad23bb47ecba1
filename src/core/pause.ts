/** Holds back the work that runs under a signal. Unlike a cancel, it spoils nothing. */

const pauses = new WeakMap<AbortSignal, Promise<void>>();

/** The work stops where it would notice a cancel, and goes on when the result is called. */
export function pause(signal: AbortSignal): () => void {
  let wake = () => {};
  const resume = () => {
    signal.removeEventListener("abort", resume);
    pauses.delete(signal);
    wake();
  };
  if (signal.aborted) return resume;
  pauses.set(signal, new Promise((resolve) => (wake = resolve)));
  signal.addEventListener("abort", resume);
  signal.dispatchEvent(new Event("pause"));
  return resume;
}

/** Gives a promise only if the work is paused. */
export const whilePaused = (signal: AbortSignal): Promise<void> | undefined => pauses.get(signal);
