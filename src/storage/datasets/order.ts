/** All that decides the next passes of a shuffle or a draw, so that another process can go on from there. */

import { LRUCache } from "lru-cache";
import { invalid } from "../../core/status.ts";

const mostCountedParts = 16;

export class Order {
  /** How many passes there have been. */
  turns = 0;
  /** The same for each part, by its bounds. A loop may cut the same part anew for each epoch. */
  readonly turnsOfParts = new LRUCache<string, number>({ max: mostCountedParts });

  constructor(public seed: string) {}

  /** A pass that repeats counts on by itself, so that other passes cannot change what it gives. */
  nextTurn(pass: { readonly turns: Map<object, Map<string, number>> }, bounds = ""): number {
    const own = pass.turns.get(this) ?? new Map<string, number>();
    const shared = bounds ? (this.turnsOfParts.get(bounds) ?? 0) : this.turns;
    const turn = own.get(bounds) ?? shared;
    pass.turns.set(this, own.set(bounds, turn + 1));
    if (bounds) this.turnsOfParts.set(bounds, Math.max(shared, turn + 1));
    else this.turns = Math.max(shared, turn + 1);
    return turn;
  }
}

type Saved = [seed: string, turns: number, parts: [bounds: string, turns: number][]];

export const saveOrders = (orders: readonly Order[], outline: string): string =>
  JSON.stringify([
    outline,
    ...orders.map((x) => [x.seed, x.turns, [...x.turnsOfParts.rentries()]]),
  ]);

const isCounted = (pair: unknown): boolean =>
  Array.isArray(pair) &&
  typeof pair[0] === "string" &&
  pair[0].length <= 64 &&
  Number.isSafeInteger(pair[1]) &&
  pair[1] >= 0;

const isSaved = (each: unknown): each is Saved =>
  isCounted(each) && Array.isArray((each as Saved)[2]) && (each as Saved)[2].every(isCounted);

function parsed(text: string): [outline: string, ...orders: Saved[]] {
  try {
    const saved = JSON.parse(text);
    if (typeof saved[0] === "string" && saved.slice(1).every(isSaved)) return saved;
  } catch {}
  throw invalid("the order is not one that an iterator gave");
}

export function loadOrders(orders: readonly Order[], outline: string, text: string): void {
  const [savedOutline, ...saved] = parsed(text);
  if (saved.length !== orders.length)
    throw invalid(
      `the saved dataset had ${saved.length} shuffles and draws, and this has ${orders.length}`,
    );
  if (savedOutline !== outline)
    throw invalid(`the position was saved in (${savedOutline}), and means nothing in (${outline})`);
  for (const [at, [seed, turns, parts]] of saved.entries()) {
    Object.assign(orders[at], { seed, turns }).turnsOfParts.clear();
    for (const [bounds, count] of parts) orders[at].turnsOfParts.set(bounds, count);
  }
}
