/** Recipes made from other recipes. */

import { createCipheriv, createHash } from "node:crypto";
import { formatShape, maxRank, type Shape, sameShape } from "../../core/shape.ts";
import { invalid } from "../../core/status.ts";
import { type Element, longestPull, type Recipe } from "./dataset.ts";
import { nameOf } from "./structure.ts";

const mostTransforms = 256;
const heapBytesOfBatch = 200;
const heapBytesOfShape = 100;

function derived(input: Recipe, changes: Partial<Recipe> & Pick<Recipe, "open">): Recipe {
  if (input.depth >= mostTransforms)
    throw invalid(`a dataset can have at most ${mostTransforms} transformations`);
  return { ...input, ...changes, depth: input.depth + 1 };
}

export function take(input: Recipe, count: number): Recipe {
  // With nothing to cut off, the source gets to check its own end.
  if (count >= input.length) return derived(input, { open: input.open });
  return derived(input, {
    length: count,
    open(pass) {
      const cursor = input.open(pass);
      let left = count;
      return {
        async pull(most) {
          const elements = left > 0 ? await cursor.pull(Math.min(most, left)) : [];
          left -= elements.length;
          return elements;
        },
        close: () => cursor.close(),
      };
    },
  });
}

export function skip(input: Recipe, count: number): Recipe {
  return derived(input, {
    length: Math.max(0, input.length - count),
    open(pass) {
      const cursor = input.open(pass);
      let left = Math.min(count, input.length);
      return {
        async pull(most) {
          while (left > 0) {
            const skipped = await cursor.pull(left);
            pass.drop(skipped);
            left -= skipped.length;
          }
          return cursor.pull(most);
        },
        close: () => cursor.close(),
      };
    },
  });
}

export function repeat(input: Recipe, count: number): Recipe {
  const length = count === 0 || input.length === 0 ? 0 : count * input.length;
  if (Number.isFinite(length) && !Number.isSafeInteger(length))
    throw invalid("a dataset can have at most 2^53 elements; leave the count out for no end");
  return derived(input, {
    length,
    open(pass) {
      let cursor = length > 0 ? input.open(pass) : null;
      let turns = 1;
      return {
        async pull(most) {
          while (cursor) {
            const elements = await cursor.pull(most);
            if (elements.length > 0) return elements;
            cursor.close();
            cursor = turns++ < count ? input.open(pass) : null;
          }
          return [];
        },
        close: () => cursor?.close(),
      };
    },
  });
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

export function shuffle(input: Recipe, { bufferSize, seed, reshuffle }: Shuffling): Recipe {
  const size = Math.min(bufferSize ?? Infinity, input.length);
  if (size === Infinity)
    throw invalid("a dataset with no end needs a buffer size; or shuffle before you repeat");
  let epochs = 0;
  return derived(input, {
    open(pass) {
      const draw = drawing(seed, reshuffle ? epochs++ : 0);
      const cursor = input.open(pass);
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
    },
  });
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
    open(pass) {
      const cursor = input.open(pass);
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
