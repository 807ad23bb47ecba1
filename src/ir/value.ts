/**
 * A tensor during lowering: a view of a primitive node. Shapes must already have been checked.
 *
 * Nodes are never half or complex. A half tensor is a float32 value that is `packed`: its node holds
 * 16 bits an element, which the builder widens when something computes with them. A complex tensor
 * is a pair of real values, `real` and `imag`, which `PrimitiveBuilder.complex` joins.
 *
 * `dims`, `size` and `layout` may hold open sizes. `shape`, `count` and `view` give numbers, so a
 * lowering that reads them is right too, but its plan serves only those numbers.
 */

import { complexOf, type DType, type HalfDType } from "../core/dtype.ts";
import type { Encoding, Quantization } from "../core/encoding.ts";
import type { Scalar } from "../core/scalar.ts";
import { allAxes, type Shape } from "../core/shape.ts";
import type { PrimitiveNode } from "./primitives.ts";
import { minus, plus, product, sameDims } from "./sizes/arithmetic.ts";
import type { Dim } from "./sizes/expression.ts";
import { broadcastDims, numberOf, numbersOf, requireSeveral, tie } from "./sizes/guards.ts";
import {
  broadcastView,
  isDense,
  permuteView,
  reshapeView,
  sizesIn,
  sliceView,
  type View,
} from "./view.ts";

interface Maker {
  cast(x: Value, dtype: DType): Value;
  copy(x: Value): Value;
  full(shape: readonly Dim[], value: Scalar, dtype: DType): Value;
}

export class Value {
  constructor(
    protected readonly builder: Maker,
    readonly node: PrimitiveNode<Dim>,
    readonly layout: View<Dim>,
    readonly packed: HalfDType | null = null,
  ) {
    requireSeveral(layout.shape);
  }

  /** The dtype that arithmetic on it has. */
  get dtype(): DType {
    return this.packed ? "float32" : this.node.dtype;
  }

  get storedDType(): DType {
    return this.packed ?? this.dtype;
  }

  get dims(): readonly Dim[] {
    return this.layout.shape;
  }

  get size(): Dim {
    return product(this.dims);
  }

  get rank(): number {
    return this.dims.length;
  }

  get shape(): Shape {
    return numbersOf(this.dims);
  }

  get count(): number {
    return numberOf(this.size);
  }

  get view(): View {
    numbersOf(sizesIn(this.layout));
    return this.layout as View;
  }

  get real(): Value {
    return this;
  }

  get imag(): Value {
    return this.builder.full(this.dims, 0, this.dtype);
  }

  /** A half dtype rounds the value and packs it. A real dtype drops the imaginary part. */
  cast(dtype: DType): Value {
    return dtype === this.dtype || dtype === this.packed ? this : this.builder.cast(this, dtype);
  }

  permute(axes: readonly number[]): Value {
    return this.through(permuteView(this.layout, axes));
  }

  swapAxes(a: number, b: number): Value {
    const axes = allAxes(this.rank);
    return this.permute(axes.with(a, axes.at(b) as number).with(b, axes.at(a) as number));
  }

  broadcastTo(shape: readonly Dim[]): Value {
    if (sameDims(shape, this.dims)) return this;
    return this.through(broadcastView(this.layout, broadcastDims(shape, this.dims)));
  }

  slice(axis: number, start: Dim, size: Dim, step = 1): Value {
    return this.through(sliceView(this.layout, axis, start, size, step));
  }

  reshape(shape: readonly Dim[]): Value {
    tie(product(shape), this.size);
    const view = reshapeView(this.layout, shape);
    return view ? this.through(view) : this.builder.copy(this).reshape(shape);
  }

  /** As `[outer, size of the axis, inner]`. */
  around(axis: number): Value {
    const [outer, inner] = [this.dims.slice(0, axis), this.dims.slice(axis + 1)];
    return this.reshape([product(outer), this.dims[axis], product(inner)]);
  }

  /** The same values in consecutive memory. */
  dense(): Value {
    return isDense(this.layout) ? this : this.builder.copy(this);
  }

  through(view: View<Dim>): Value {
    return new Value(this.builder, this.node, view, this.packed);
  }

  /** Reads the same node as packed floats or, with null, as their bits. */
  packedAs(packed: HalfDType | null): Value {
    return new Value(this.builder, this.node, this.layout, packed);
  }
}

type Parts = readonly [real: Value, imag: Value];

export class ComplexValue extends Value {
  /** The parts with equal strides, so that one view can describe both. Unused copies cost nothing. */
  private readonly aligned: Parts;

  constructor(
    builder: Maker,
    private readonly parts: Parts,
  ) {
    const [real, imag] = parts;
    const alike = sameDims(real.layout.strides, imag.layout.strides);
    const aligned: Parts = alike ? parts : [real.dense(), imag.dense()];
    super(builder, aligned[0].node, aligned[0].layout);
    this.aligned = aligned;
  }

  override get dtype(): DType {
    return complexOf(this.real.dtype);
  }

  override get real(): Value {
    return this.parts[0];
  }

  override get imag(): Value {
    return this.parts[1];
  }

  override through(view: View<Dim>): Value {
    const [real, imag] = this.aligned;
    const offset = plus(view.offset, minus(imag.layout.offset, real.layout.offset));
    return new ComplexValue(this.builder, [real.through(view), imag.through({ ...view, offset })]);
  }
}

/** The buffer of an encoded matrix, and the ways to read a part of it. */
export interface EncodedSource {
  readonly buffer: Value;
  readonly quantization: Quantization | undefined;
  /** For checked `[count]` indices, these give `[depth, count]` and `[count, columns]`. */
  columns(indices: Value): Value;
  readonly levels: ((indices: Value) => Value) | undefined;
}

/** A dense matrix that remembers its encoded source, until it is more than transposed. */
export class EncodedValue extends Value {
  constructor(
    builder: Maker,
    dense: Value,
    readonly axis: Encoding["axis"],
    readonly source: EncodedSource,
  ) {
    super(builder, dense.node, dense.layout, dense.packed);
  }

  override through(view: View<Dim>): Value {
    const [own, plain] = [sizesIn(this.layout), super.through(view)];
    if (sameDims(sizesIn(view), own)) return this;
    if (view.shape.length !== 2 || !sameDims(sizesIn(permuteView(view, [1, 0])), own)) return plain;
    return new EncodedValue(this.builder, plain, this.axis === 0 ? 1 : 0, this.source);
  }

  /** The rows or columns at checked indices, or null if that needs the dense matrix. */
  take(indices: Value, axis: number): Value | null {
    const taken = axis === this.axis ? this.source.levels?.(indices) : this.source.columns(indices);
    return (this.axis === 0 ? taken : taken?.swapAxes(0, 1)) ?? null;
  }
}
