/** Pads the members of a batch at their ends, to one shape. */

import type { HostTensor } from "../../core/host-tensor.ts";
import { elementCount, formatShape, type PartialShape, type Shape } from "../../core/shape.ts";
import { invalid } from "../../core/status.ts";
import { type Element, piecesOf, type Recipe } from "./dataset.ts";
import { nameOf } from "./structure.ts";

const fillerBytes = 256;

/** How one component is padded. */
export interface Padding {
  /** A size that is null becomes the greatest in the batch, rounded up to `multiple`. */
  readonly shape: PartialShape;
  readonly multiple: number;
  /** A scalar of the component's dtype. */
  readonly value: HostTensor;
}

export class Padder {
  /** The sizes that every batch has. */
  readonly shape: PartialShape;
  private readonly filler: Uint8Array;
  private readonly name: string;

  constructor(
    input: Recipe,
    private readonly component: number,
    private readonly padding: Padding,
  ) {
    const { dtype, shape: own } = input.components[component];
    const { shape, value } = padding;
    this.name = nameOf(input.structure, component);
    if (value.dtype !== dtype || value.shape.length > 0)
      throw invalid(`the padding of ${this.name} must be a ${dtype} scalar`);
    if (shape && own) this.requireFits(own, shape);
    this.shape = shape?.map((size, axis) => size ?? own?.[axis] ?? null) ?? own;
    this.filler = Buffer.alloc(fillerBytes, value.bytes);
  }

  shapeOf(members: readonly Element[]): Shape {
    const shapes = members.map(({ shapes }) => shapes[this.component]);
    const wanted = this.shape ?? shapes[0].map(() => null);
    for (const shape of shapes) this.requireFits(shape, wanted, "padded_batch: ");
    const { multiple } = this.padding;
    const greatest = (axis: number) => shapes.reduce((most, x) => Math.max(most, x[axis]), 0);
    return wanted.map((size, axis) => size ?? Math.ceil(greatest(axis) / multiple) * multiple);
  }

  *piecesOf(member: Element, padded: Shape): Iterable<Uint8Array> {
    const [own, itemBytes] = [member.shapes[this.component], this.padding.value.bytes.length];
    // From the last axis that is short, each run of the member's bytes stays in one piece.
    const last = own.findLastIndex((size, axis) => size !== padded[axis]);
    if (last <= 0) {
      yield* piecesOf(member, this.component);
      yield* this.gap((elementCount(padded) - elementCount(own)) * itemBytes);
      return;
    }
    const pieces = [...piecesOf(member, this.component)];
    const bytes = pieces.length === 1 ? pieces[0] : Buffer.concat(pieces);
    yield* this.runsOf(bytes, own.slice(0, last + 1), padded, itemBytes);
  }

  private *runsOf(
    bytes: Uint8Array,
    [count, ...inner]: Shape,
    [size, ...padded]: Shape,
    itemBytes: number,
  ): Iterable<Uint8Array> {
    const step = bytes.length / count;
    if (inner.length === 0) yield bytes;
    else
      for (let at = 0; at < count; at++)
        yield* this.runsOf(bytes.subarray(at * step, (at + 1) * step), inner, padded, itemBytes);
    yield* this.gap((size - count) * elementCount(padded) * itemBytes);
  }

  private *gap(bytes: number): Iterable<Uint8Array> {
    for (let left = bytes; left > 0; left -= fillerBytes) yield this.filler.subarray(0, left);
  }

  private requireFits(shape: NonNullable<PartialShape>, padded: typeof shape, prefix = ""): void {
    const isTooLong = (size: number | null, axis: number) =>
      (size ?? 0) > (padded[axis] ?? Infinity);
    if (shape.length !== padded.length || shape.some(isTooLong))
      throw invalid(
        `${prefix}${this.name} has shape ${formatShape(shape)}, which cannot be padded to ${formatShape(padded)}`,
      );
  }
}
