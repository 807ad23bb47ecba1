/**
 * Clients send their frees after their ops. At a limit, an op would then be refused for want of the
 * very room that its batch gives back, so such frees are carried out early.
 */

import { commandNamed } from "./commands.ts";
import type { PreparedOp } from "./prepared-op.ts";

function addNumbers(value: unknown, numbers: Set<unknown>): void {
  if (typeof value === "number") numbers.add(value);
  else if (typeof value === "object" && value !== null && !ArrayBuffer.isView(value))
    for (const item of Object.values(value)) addNumbers(item, numbers);
}

/** For each command, the ids that a later one frees and that it is the first not to need. */
export function earliestFrees(
  commands: readonly unknown[],
  prepared: ReadonlyMap<unknown, PreparedOp>,
): unknown[][] {
  const plain = commands.map((given): unknown[] => {
    const command: unknown = Array.isArray(given) && given[0] === "in" ? given[2] : given;
    return Array.isArray(command) ? command : [];
  });
  const refilled = new Set(plain.map(([name, ...args]) => commandNamed(name)?.prepares?.(args)));
  const frees = Array.from({ length: commands.length + 1 }, (): unknown[] => []);
  const unneeded = new Set<unknown>();
  for (let at = commands.length - 1; at >= 0; at--) {
    const [name, ...args] = plain[at];
    const record = commandNamed(name);
    const op = refilled.has(name) ? undefined : prepared.get(name);
    const mentioned = new Set<unknown>();
    addNumbers(op?.idsAmong(args.slice(1)) ?? record?.uses?.(args) ?? args, mentioned);
    for (const id of mentioned) if (unneeded.delete(id)) frees[at + 1].push(id);
    for (const id of record?.frees?.(args) ?? []) unneeded.add(id);
  }
  frees[0] = [...unneeded];
  return frees;
}
