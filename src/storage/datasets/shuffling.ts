/** Shuffling, and the parts that a shuffle can be split into. */

import { createCipheriv, createHash } from "node:crypto";
import { invalid } from "../../core/status.ts";
import { type Cursor, type Element, longestPull, type Pass, type Recipe } from "./dataset.ts";
import { Order } from "./order.ts";
import { after, derived, places } from "./places.ts";

/** Draws integers below a bound from a cipher's key stream, which is the same on every machine. */
function drawing(seed: string, epoch: number): (bound: number) => number {
  const key = createHash("sha256").update(`${seed} ${epoch}`).digest();
  const stream = createCipheriv("aes-256-ctr", key, Buffer.alloc(16));
  let [block, at] = [Buffer.alloc(0) as Buffer, 0];
  return (bound) => {
    if (at === block.length) [block, at] = [stream.update(Buffer.alloc(6 * 256)), 0];
    at += 6;
    return block.readUIntLE(at - 6, 6) % bound;
  };
}

export interface Shuffling {
  /** Null for all of the input. */
  readonly bufferSize: number | null;
  readonly seed: string;
  /** Whether each pass has an order of its own. */
  readonly reshuffle: boolean;
}

function shuffling(
  pass: Pass,
  cursor: Cursor,
  size: number,
  draw: (bound: number) => number,
): Cursor {
  const buffer: Element[] = [];
  let isDrained = false;
  return {
    async pull(most) {
      while (!isDrained && buffer.length < size) {
        const elements = await cursor.pull(size - buffer.length);
        isDrained = elements.length === 0;
        buffer.push(...elements);
      }
      const arrivals = isDrained ? [] : await cursor.pull(most);
      isDrained = arrivals.length === 0;
      if (isDrained) await pass.pause();
      const count = isDrained ? Math.min(most, longestPull, buffer.length) : arrivals.length;
      const drawn = [];
      for (let index = 0; index < count; index++) {
        const at = draw(buffer.length);
        drawn.push(buffer[at]);
        buffer[at] = isDrained ? buffer[buffer.length - 1] : arrivals[index];
        if (isDrained) buffer.pop();
      }
      return drawn;
    },
    close() {
      pass.drop(buffer.splice(0));
      cursor.close();
    },
  };
}

export function shuffle(input: Recipe, { bufferSize, seed, reshuffle }: Shuffling): Recipe {
  const size = Math.min(bufferSize ?? Infinity, input.length);
  if (size === Infinity)
    throw invalid("a dataset with no end needs a buffer size; or shuffle before you repeat");
  const order = new Order(seed);

  /** The first turn decides what is in a part. Its later passes shuffle just those elements. */
  const part = (start: number, end: number): Recipe => {
    const [members, bounds] = [places(shuffled, start, end), `${start} ${end}`];
    return {
      ...members,
      open(pass, given, from) {
        const turn = given ?? order.nextTurn(pass, bounds);
        // So a pass over the whole, after one over the rest of its first, has the second order.
        if (given === undefined) order.turns ||= 1;
        if (turn === 0 || !reshuffle) return members.open(pass, 0, from);
        const draw = drawing(`${order.seed} ${bounds}`, turn);
        return after(pass, shuffling(pass, members.open(pass, 0), size, draw), from);
      },
    };
  };

  const shuffled: Recipe = derived(
    input,
    {
      // What has no end has its elements many times over, and so cannot be split.
      part: (reshuffle || input.part) && input.length < Infinity ? part : undefined,
      order,
      open(pass, turn, from) {
        const draw = drawing(order.seed, reshuffle ? (turn ?? order.nextTurn(pass)) : 0);
        return after(pass, shuffling(pass, input.open(pass, turn), size, draw), from);
      },
    },
    `shuffle ${size}`,
  );
  return shuffled;
}
