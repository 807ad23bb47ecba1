/** Recipes that pick from another's elements, or repeat them. */

import { invalid } from "../../core/status.ts";
import type { Cursor, Element, Pass, Recipe } from "./dataset.ts";
import { after, derived, openAt, partOf, places } from "./places.ts";

function cut(input: Recipe, start: number, end: number, step?: string): Recipe {
  const { length, open, part } = partOf(input, start, end);
  return derived(input, { length, open, part }, step);
}

export const take = (input: Recipe, count: number): Recipe => cut(input, 0, count);

export function skip(input: Recipe, count: number): Recipe {
  if (input.cannotBeSplit && count > 0)
    throw invalid(
      "this would not give the rest of what take gives, since a filter comes after a shuffle or a draw; filter before those, or split before you filter",
    );
  return cut(input, count, Infinity, `skip ${count}`);
}

/** `from` must be 0 unless the input's length is exact. */
function repeating(
  input: Recipe,
  count: number,
  pass: Pass,
  turn: number | undefined,
  from: number,
): Cursor {
  let [turns, toSkip, isEmpty] = [0, from, true];
  const next = (): Cursor => {
    const skipped = Math.min(toSkip, input.length);
    [toSkip, isEmpty] = [toSkip - skipped, skipped === 0];
    return openAt(input, pass, turn === undefined ? turn : (turn && turn * count) + turns, skipped);
  };
  let cursor = count > 0 && input.length > 0 ? next() : null;
  return {
    async pull(most) {
      while (cursor) {
        const elements = await cursor.pull(most);
        if (elements.length > 0) {
          isEmpty = false;
          return elements;
        }
        cursor.close();
        // A filter that kept nothing would keep nothing for ever.
        cursor = ++turns < count && (!isEmpty || input.isRandom) ? next() : null;
      }
      return [];
    },
    close: () => cursor?.close(),
  };
}

export function repeat(input: Recipe, count: number): Recipe {
  const length = count === 0 || input.length === 0 ? 0 : count * input.length;
  if (Number.isFinite(length) && !Number.isSafeInteger(length))
    throw invalid("a dataset can have at most 2^53 elements; leave the count out for no end");
  // Later turns hold every element again, so only the first can be split.
  const part = (start: number, end: number) =>
    end <= input.length ? partOf(input, start, end) : places(repeated, start, end);
  const repeated: Recipe = derived(input, {
    length,
    part: count === 1 || !input.mayBeShorter ? input.part && part : undefined,
    cannotBeSplit: input.cannotBeSplit && count === 1,
    open: (pass, turn, from = 0) =>
      input.mayBeShorter
        ? after(pass, repeating(input, count, pass, turn, 0), from)
        : repeating(input, count, pass, turn, from),
  });
  return repeated;
}

export interface Sharding {
  readonly count: number;
  readonly index: number;
  /** Leave out the last round of elements if it does not reach every shard. */
  readonly dropRemainder: boolean;
}

function dealing(pass: Pass, cursor: Cursor, { count, index, dropRemainder }: Sharding): Cursor {
  let seat = 0;
  /** The shard's element of a round that is not over yet. */
  const held: Element[] = [];
  return {
    async pull(most) {
      const own: Element[] = [];
      while (own.length === 0) {
        const elements = await cursor.pull(most * count - seat);
        if (elements.length === 0) return dropRemainder ? [] : held.splice(0);
        for (const element of elements) {
          if (seat === index) held.push(element);
          else pass.drop([element]);
          seat = (seat + 1) % count;
          if (seat === 0) own.push(...held.splice(0));
        }
      }
      return own;
    },
    close() {
      pass.drop(held.splice(0));
      cursor.close();
    },
  };
}

export function shard(input: Recipe, how: Sharding): Recipe {
  const { count, index, dropRemainder } = how;
  if (index >= count) throw invalid(`index must be below num_shards, got ${index} of ${count}`);
  const first = dropRemainder ? count - 1 : index;
  return derived(
    input,
    {
      length: Math.max(0, Math.ceil((input.length - first) / count)),
      part: input.part && ((start, end) => shard(partOf(input, start * count, end * count), how)),
      open: (pass, turn, from = 0) => dealing(pass, input.open(pass, turn, from * count), how),
    },
    `shard ${count}`,
  );
}
