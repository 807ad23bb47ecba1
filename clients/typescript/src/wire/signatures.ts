/** The server's answers for the ops that a session has met, like prepared statements. */

import type { Spec } from "../spec.ts";

export interface Checked {
  readonly outputs: readonly Spec[];
  /** For each scalar that becomes an integer: its position, and the least and greatest value. */
  readonly ranges: readonly [number, number | bigint, number | bigint][];
  /** The op may fail later, so the server wants to know the user's line. */
  readonly located: boolean;
  readonly reusable: boolean;
}

export interface Claim {
  readonly slot: number;
  key?: string;
}

/** Bounded by the server's slots, which are used again in turn. */
export class SignatureCache {
  private readonly prepared = new Map<string, Checked & Claim>();
  private readonly holders: Claim[] = [];
  private claims = 0;

  constructor(private readonly slots: number) {}

  get(key: string): (Checked & Claim) | undefined {
    return this.prepared.get(key);
  }

  claim(): Claim {
    const slot = this.claims++ % this.slots;
    const key = this.holders[slot]?.key;
    if (key && this.prepared.get(key)?.slot === slot) this.prepared.delete(key);
    this.holders[slot] = { slot };
    return this.holders[slot];
  }

  /** Does nothing if the slot was claimed again while the answer was on its way. */
  keep(claim: Claim, key: string, checked: Checked): void {
    if (!checked.reusable || this.holders[claim.slot] !== claim) return;
    claim.key = key;
    this.prepared.set(key, { ...checked, slot: claim.slot });
  }
}
