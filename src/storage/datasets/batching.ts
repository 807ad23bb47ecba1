/** Stacks runs of elements. */

import { formatShape, maxRank, type Shape, sameShape } from "../../core/shape.ts";
import { invalid } from "../../core/status.ts";
import type { Element, Recipe } from "./dataset.ts";
import { Padder, type Padding } from "./padding.ts";
import { derived, partOf } from "./places.ts";
import { nameOf } from "./structure.ts";

const heapBytesOfBatch = 200;
const heapBytesOfShape = 100;

/** Its members are not copied until it becomes tensors. */
class Batch implements Element {
  readonly shapes: readonly Shape[];
  bytes = 0;

  constructor(
    private readonly members: readonly Element[],
    public heapBytes: number,
    private readonly padders?: readonly Padder[],
  ) {
    const shapes = padders?.map((padder) => padder.shapeOf(members)) ?? members[0].shapes;
    this.shapes = shapes.map((shape) => [members.length, ...shape]);
    for (const member of members) {
      this.bytes += member.bytes;
      this.heapBytes += member.heapBytes;
    }
  }

  *contents(component: number): Iterable<Uint8Array> {
    const [padder, shape] = [this.padders?.[component], this.shapes[component].slice(1)];
    for (const member of this.members) {
      const contents = padder?.piecesOf(member, shape) ?? member.contents(component);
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
  throw invalid(
    `batch: ${nameOf(structure, at)} needs one shape in a batch, got ${a} and ${b}; padded_batch pads them`,
  );
}

export function batch(
  input: Recipe,
  size: number,
  dropRemainder: boolean,
  paddings?: readonly Padding[],
): Recipe {
  if (input.components.some(({ shape }) => shape?.length === maxRank))
    throw invalid(`a tensor can have at most ${maxRank} axes`);
  const isWhole = dropRemainder || input.length === Infinity;
  const heapBytes = heapBytesOfBatch + heapBytesOfShape * input.components.length;
  const padders = paddings?.map((padding, at) => new Padder(input, at, padding));
  return derived(
    input,
    {
      length: (dropRemainder ? Math.floor : Math.ceil)(input.length / size),
      components: input.components.map(({ dtype, shape: own }, at) => {
        const shape = padders?.[at].shape ?? own;
        return { dtype, shape: shape && [isWhole ? size : null, ...shape] };
      }),
      // The members are cut before they are stacked, so that each pass stacks them anew.
      part:
        input.part &&
        ((start, end) =>
          batch(partOf(input, start * size, end * size), size, dropRemainder, paddings)),
      open(pass, turn, from = 0) {
        const cursor = input.open(pass, turn, from * size);
        const members: Element[] = [];
        return {
          async pull() {
            while (members.length < size) {
              const elements = await cursor.pull(size - members.length);
              if (elements.length === 0) break;
              members.push(...elements);
              if (!padders)
                for (const element of elements) requireAlike(input, members[0], element);
            }
            if (dropRemainder && members.length < size) pass.drop(members.splice(0));
            if (members.length === 0) return [];
            pass.charge(0, heapBytes);
            return [new Batch(members.splice(0), heapBytes, padders)];
          },
          close() {
            pass.drop(members.splice(0));
            cursor.close();
          },
        };
      },
    },
    `batch ${size}${dropRemainder ? " whole" : ""}`,
  );
}
