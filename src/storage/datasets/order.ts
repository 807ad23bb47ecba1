/** All that decides a shuffle's next passes, so that another process can go on from there. */

import { LRUCache } from "lru-cache";
import { invalid } from "../../core/status.ts";

const mostCountedParts = 16;

export class Order {
  /** How many passes there have been. */
  turns = 0;
  /** The same for each part, by its bounds. A loop may cut the same part anew for each epoch. */
  readonly turnsOfParts = new LRUCache<string, number>({ max: mostCountedParts });

  constructor(public seed: string) {}
}

type Saved = [seed: string, turns: number, parts: [bounds: string, turns: number][]];

export const saveOrders = (orders: readonly Order[]): string =>
  JSON.stringify(orders.map((x) => [x.seed, x.turns, [...x.turnsOfParts.rentries()]]));

const isCounted = (pair: unknown): boolean =>
  Array.isArray(pair) &&
  typeof pair[0] === "string" &&
  pair[0].length <= 64 &&
  Number.isSafeInteger(pair[1]) &&
  pair[1] >= 0;

const isSaved = (each: unknown): each is Saved =>
  isCounted(each) && Array.isArray((each as Saved)[2]) && (each as Saved)[2].every(isCounted);

function parsed(text: string): Saved[] {
  try {
    const saved = JSON.parse(text);
    if (saved.every(isSaved)) return saved;
  } catch {}
  throw invalid("the order is not one that an iterator gave");
}

export function loadOrders(orders: readonly Order[], text: string): void {
  const saved = parsed(text);
  if (saved.length !== orders.length)
    throw invalid(`the saved dataset had ${saved.length} shuffles, and this has ${orders.length}`);
  for (const [at, [seed, turns, parts]] of saved.entries()) {
    Object.assign(orders[at], { seed, turns }).turnsOfParts.clear();
    for (const [bounds, count] of parts) orders[at].turnsOfParts.set(bounds, count);
  }
}
