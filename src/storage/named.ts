/**
 * The tensors and variables that a tenant keeps in memory under names, for any of its sessions to
 * attach to. They go on counting against the tenant's memory.
 */

import { randomUUID } from "node:crypto";
import { releaseAll } from "../core/counted.ts";
import { invalid, quote, StatusError } from "../core/status.ts";
import { EagerVariable, Handle } from "../runtime/handle.ts";
import { suggesting } from "./checkpoints/checkpoint.ts";

export type Member = Handle | EagerVariable;

export interface Kept {
  /** By path. */
  readonly members: ReadonlyMap<string, Member>;
  /** How a client nests them, in its own text. */
  readonly nesting: string;
}

/** What the members count against. */
interface Counter {
  take(count: number): void;
  give(count: number): void;
}

const longestName = 200;

/** Stands for a context, since a kept tensor outlives its session's. */
const owner = { liveTensors: 0 };

/** A new reference, which shares the buffer. */
function keepable(member: Member): Member {
  if (member instanceof EagerVariable) {
    member.sharedAs ??= randomUUID();
    return member.retain();
  }
  const kept = new Handle(member, owner, member.device);
  kept.fill(member.contents as NonNullable<Handle["contents"]>);
  return kept;
}

const weightOf = ({ members, nesting }: Kept): number => 1 + members.size + (nesting.length >> 8);

export class NamedTensors {
  /** Ends when those that an earlier server kept have been read back. */
  load: () => Promise<void> = async () => {};
  /** Shared variables that have come back from a snapshot, by `sharedAs`. It holds no references. */
  readonly restored = new Map<string, EagerVariable>();
  readonly byName = new Map<string, Kept>();

  constructor(private readonly handles?: Counter) {}

  /** The members must have been computed. */
  keep(name: string, { members, nesting }: Kept, overwrite: boolean): void {
    if (name === "" || name.length > longestName)
      throw invalid(`a name has 1 to ${longestName} characters, got ${quote(name)}`);
    const earlier = this.byName.get(name);
    // A notebook's cell may run twice.
    const isSame =
      earlier?.members.size === members.size &&
      [...members].every(([path, member]) => earlier.members.get(path) === member);
    if (earlier && !overwrite && !isSame)
      throw new StatusError(
        "ALREADY_EXISTS",
        `${quote(name)} is already kept; attach to it, or pass overwrite to replace it`,
      );
    this.handles?.take(weightOf({ members, nesting }));
    const kept = new Map([...members].map(([path, member]) => [path, keepable(member)]));
    if (earlier) this.forget(name);
    this.byName.set(name, { members: kept, nesting });
  }

  find(name: string): Kept {
    const kept = this.byName.get(name);
    if (kept) return kept;
    const hint = suggesting(name, [...this.byName.keys()]);
    throw new StatusError("NOT_FOUND", `nothing is kept as ${quote(name)}${hint}`);
  }

  /** Sessions that are attached keep what they have. */
  forget(name: string): void {
    const kept = this.find(name);
    this.byName.delete(name);
    this.handles?.give(weightOf(kept));
    releaseAll(kept.members.values());
  }
}
