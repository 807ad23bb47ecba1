/**
 * The commands that made optimisers, datasets and iterators. Those are mostly code, so a snapshot
 * stores the command, and a new server runs it again.
 */

import { serialize } from "node:v8";
import type { Counted } from "../../core/counted.ts";

export interface Origin {
  /** Serialised, since a view of the request would keep all of its body alive. */
  readonly command: Uint8Array;
  /** What its ids stood for. The object itself holds these. */
  readonly operands: ReadonlyMap<unknown, Counted>;
  /** If it drew one from the session's stream. */
  readonly seed?: bigint;
}

const origins = new WeakMap<Counted, Origin>();

export function noteOrigin<T extends Counted>(
  made: T,
  command: readonly unknown[],
  operands: Iterable<readonly [id: unknown, Counted]> = [],
  seed?: bigint,
): T {
  origins.set(made, { command: serialize(command), operands: new Map(operands), seed });
  return made;
}

export const originOf = (made: Counted): Origin | undefined => origins.get(made);
