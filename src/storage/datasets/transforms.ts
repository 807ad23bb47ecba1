/** Recipes made from other recipes. */

import { createCipheriv, createHash } from "node:crypto";
import { formatShape, maxRank, type Shape, sameShape } from "../../core/shape.ts";
import { invalid } from "../../core/status.ts";
import { type Cursor, type Element, longestPull, type Pass, type Recipe } from "./dataset.ts";
import { Order } from "./order.ts";
import { nameOf } from "./structure.ts";

const mostTransforms = 256;
const heapBytesOfBatch = 200;
const heapBytesOfShape = 100;

function derived(input: Recipe, changes: Partial<Recipe> & Pick<Recipe, "open">): Recipe {
  if (input.depth >= mostTransforms)
    throw invalid(`a dataset can have at most ${mostTransforms} transformations`);
  return { ...input, part: undefined, ...changes, depth: input.depth + 1 };
}

/** The elements at these places of each pass. */
function places(input: Recipe, start: number, end: number): Recipe {
  return {
    ...input,
    length: end - start,
    open(pass, turn) {
      const cursor = input.open(pass, turn);
      let at = 0;
      // With nothing to cut off, the source gets to check its own end.
      const last = end === input.length ? Infinity : end;
      return {
        async pull(most) {
          while (at < start) {
            const skipped = await cursor.pull(start - at);
            pass.drop(skipped);
            at += skipped.length;
          }
          const elements = at < last ? await cursor.pull(Math.min(most, last - at)) : [];
          at += elements.length;
          return elements;
        },
        close: () => cursor.close(),
      };
    },
  };
}

function partOf(input: Recipe, start: number, end: number): Recipe {
  if (start === 0 && end === input.length) return input;
  const { length, open } = input.part?.(start, end) ?? places(input, start, end);
  const part =
    input.part && ((from: number, to: number) => partOf(input, start + from, start + to));
  return { ...input, length, open, part };
}

function cut(input: Recipe, start: number, end: number): Recipe {
  const { length, open, part } = partOf(
    input,
    Math.min(start, input.length),
    Math.min(end, input.length),
  );
  return derived(input, { length, open, part });
}

export const take = (input: Recipe, count: number): Recipe => cut(input, 0, count);

export const skip = (input: Recipe, count: number): Recipe => cut(input, count, Infinity);

export function repeat(input: Recipe, count: number): Recipe {
  const length = count === 0 || input.length === 0 ? 0 : count * input.length;
  if (Number.isFinite(length) && !Number.isSafeInteger(length))
    throw invalid("a dataset can have at most 2^53 elements; leave the count out for no end");
  const repeated: Recipe = derived(input, {
    length,
    // Later turns hold every element again, so only the first can be split.
    part:
      input.part &&
      ((start, end) =>
        end <= input.length ? partOf(input, start, end) : places(repeated, start, end)),
    open(pass, turn) {
      let turns = 0;
      const next = () =>
        input.open(pass, turn === undefined ? turn : (turn && turn * count) + turns);
      let cursor = length > 0 ? next() : null;
      return {
        async pull(most) {
          while (cursor) {
            const elements = await cursor.pull(most);
            if (elements.length > 0) return elements;
            cursor.close();
            cursor = ++turns < count ? next() : null;
          }
          return [];
        },
        close: () => cursor?.close(),
      };
    },
  });
  return repeated;
}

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
      open(pass, given) {
        const turn = given ?? order.turnsOfParts.get(bounds) ?? 0;
        const cursor = members.open(pass, 0);
        if (given === undefined) order.turnsOfParts.set(bounds, turn + 1);
        // So a pass over the whole, after one over the rest of its first, has the second order.
        if (given === undefined) order.turns ||= 1;
        return turn === 0 || !reshuffle
          ? cursor
          : shuffling(pass, cursor, size, drawing(`${order.seed} ${bounds}`, turn));
      },
    };
  };

  const shuffled: Recipe = derived(input, {
    // What has no end has its elements many times over, and so cannot be split.
    part: (reshuffle || input.part) && input.length < Infinity ? part : undefined,
    open: (pass, turn) =>
      shuffling(
        pass,
        input.open(pass, turn),
        size,
        drawing(order.seed, reshuffle ? (turn ?? order.turns++) : 0),
      ),
  });
  return Object.assign(shuffled, { order });
}

/** Its members are not copied until it becomes tensors. */
class Batch implements Element {
  readonly shapes: readonly Shape[];
  bytes = 0;

  constructor(
    private readonly members: readonly Element[],
    public heapBytes: number,
  ) {
    this.shapes = members[0].shapes.map((shape) => [members.length, ...shape]);
    for (const member of members) {
      this.bytes += member.bytes;
      this.heapBytes += member.heapBytes;
    }
  }

  *contents(component: number): Iterable<Uint8Array> {
    for (const member of this.members) {
      const contents = member.contents(component);
      if (contents instanceof Uint8Array) yield contents;
      else yield* contents;
    }
  }
}

function requireAlike({ structure }: Recipe, first: Element, other: Element): void {
  if (first.shapes === other.shapes) return;
  const at = first.shapes.findIndex((shape, at) => !sameShape(shape, other.shapes[at]));
  if (at < 0) return;
  const [a, b] = [first, other].map(({ shapes }) => formatShape(shapes[at]));
  throw invalid(`batch: ${nameOf(structure, at)} needs one shape in a batch, got ${a} and ${b}`);
}

export function batch(input: Recipe, size: number, dropRemainder: boolean): Recipe {
  if (input.components.some(({ shape }) => shape?.length === maxRank))
    throw invalid(`a tensor can have at most ${maxRank} axes`);
  const isWhole = dropRemainder || input.length === Infinity;
  const heapBytes = heapBytesOfBatch + heapBytesOfShape * input.components.length;
  return derived(input, {
    length: (dropRemainder ? Math.floor : Math.ceil)(input.length / size),
    components: input.components.map(({ dtype, shape }) => ({
      dtype,
      shape: shape && [isWhole ? size : null, ...shape],
    })),
    // The members are cut before they are stacked, so that each pass stacks them anew.
    part:
      input.part &&
      ((start, end) => {
        const members = partOf(
          input,
          Math.min(start * size, input.length),
          Math.min(end * size, input.length),
        );
        return batch(members, size, dropRemainder);
      }),
    open(pass, turn) {
      const cursor = input.open(pass, turn);
      const members: Element[] = [];
      return {
        async pull() {
          while (members.length < size) {
            const elements = await cursor.pull(size - members.length);
            if (elements.length === 0) break;
            members.push(...elements);
            for (const element of elements) requireAlike(input, members[0], element);
          }
          if (dropRemainder && members.length < size) pass.drop(members.splice(0));
          if (members.length === 0) return [];
          pass.charge(0, heapBytes);
          return [new Batch(members.splice(0), heapBytes)];
        },
        close() {
          pass.drop(members.splice(0));
          cursor.close();
        },
      };
    },
  });
}
