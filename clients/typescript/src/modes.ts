/** What a trace depends on beside its arguments. A function's closure cannot be looked into. */

/** Whether a module is training. Its copies share it. */
export interface Mode {
  training: boolean;
}

/** It counts the times that variables were frozen, unfrozen, replaced or attached. */
export const revisions = { count: 0 };

export interface Dependencies {
  /** As they were when first read. */
  readonly modes: Map<Mode, boolean>;
  /** Each throws if the trace has become wrong. */
  readonly guards: Set<() => void>;
}

let reading: Dependencies | undefined;

/** Runs `check` now, and before each later call of a function that is being traced. */
export function guard(check: () => void): void {
  check();
  reading?.guards.add(check);
}

export function readMode(mode: Mode): boolean {
  if (!reading?.modes.has(mode)) reading?.modes.set(mode, mode.training);
  return mode.training;
}

export function withDependencies<T>(body: () => T): [T, Dependencies] {
  const [outer, read] = [reading, { modes: new Map(), guards: new Set<() => void>() }];
  reading = read;
  try {
    return [body(), read];
  } finally {
    reading = outer;
  }
}
