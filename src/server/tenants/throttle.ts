/**
 * Slows the guessing of tokens. Once an address has sent several wrong ones, its tokens are looked
 * at one at a time, right or wrong. `Admission` exempts a token that is already known there.
 */

import { setTimeout } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import { overloaded } from "../limits.ts";

const freeGuesses = 10;
/** Each wrong token is forgiven after this long. */
const guessMs = 500;
const longestWaitMs = 5000;

export class Throttle {
  /** For each address, when all its wrong tokens will have been forgiven. */
  private readonly clearAt = new LRUCache<string, number>({ max: 65_536 });

  /** Gives a promise if the address must wait its turn. The token counts as wrong until `forgive`. */
  turn(address: string): Promise<void> | undefined {
    const now = performance.now();
    const clearAt = Math.max(now, this.clearAt.get(address) ?? 0) + guessMs;
    const waitMs = clearAt - now - freeGuesses * guessMs;
    if (waitMs > longestWaitMs)
      throw overloaded("too many wrong tokens have come from this address; wait a few seconds");
    this.clearAt.set(address, clearAt);
    return waitMs > 0 ? setTimeout(waitMs) : undefined;
  }

  forgive(address: string): void {
    this.clearAt.set(address, (this.clearAt.get(address) ?? 0) - guessMs);
  }
}
