/** What a trace depends on beside its arguments. A function's closure cannot be looked into. */

/** Whether a module is training. Its copies share it. */
export interface Mode {
  training: boolean;
}

/** It counts the times that variables were frozen, unfrozen or attached. */
export const revisions = { count: 0 };

let reading: Map<Mode, boolean> | undefined;

export function readMode(mode: Mode): boolean {
  if (!reading?.has(mode)) reading?.set(mode, mode.training);
  return mode.training;
}

/** Also gives the modes that `body` read, as they were at first. */
export function withModesRead<T>(body: () => T): [T, Map<Mode, boolean>] {
  const [outer, read] = [reading, new Map<Mode, boolean>()];
  reading = read;
  try {
    return [body(), read];
  } finally {
    reading = outer;
  }
}
