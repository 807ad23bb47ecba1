/**
 * A tensor during lowering: a view of a primitive node. Shapes must already have been checked.
 *
 * Nodes are never half or complex. A half tensor is a float32 value that is `packed`: its node holds
 * 16 bits an element, which the builder widens when something computes with them. A complex tensor
 * is a pair of real values, `real` and `imag`, which `PrimitiveBuilder.complex` joins.
 */

import { complexOf, type DType, type HalfDType } from "../core/dtype.ts";
import type { Scalar } from "../core/scalar.ts";
import { allAxes, elementCount, type Shape, sameShape } from "../core/shape.ts";
import type { Operand, PrimitiveNode } from "./primitives.ts";
import { broadcastView, isDense, permuteView, reshapeView, sliceView, type View } from "./view.ts";

interface Maker {
  cast(x: Value, dtype: DType): Value;
  copy(x: Value): Value;
  full(shape: Shape, value: Scalar, dtype: DType): Value;
}

export class Value implements Operand {
  constructor(
    protected readonly builder: Maker,
    readonly node: PrimitiveNode,
    readonly view: View,
    readonly packed: HalfDType | null = null,
  ) {}

  /** The dtype that arithmetic on it has. */
  get dtype(): DType {
    return this.packed ? "float32" : this.node.dtype;
  }

  get storedDType(): DType {
    return this.packed ?? this.dtype;
  }

  get shape(): Shape {
    return this.view.shape;
  }

  get rank(): number {
    return this.shape.length;
  }

  get count(): number {
    return elementCount(this.shape);
  }

  get real(): Value {
    return this;
  }

  get imag(): Value {
    return this.builder.full(this.shape, 0, this.dtype);
  }

  /** A half dtype rounds the value and packs it. A real dtype drops the imaginary part. */
  cast(dtype: DType): Value {
    return dtype === this.dtype || dtype === this.packed ? this : this.builder.cast(this, dtype);
  }

  permute(axes: readonly number[]): Value {
    return this.through(permuteView(this.view, axes));
  }

  swapAxes(a: number, b: number): Value {
    const axes = allAxes(this.rank);
    return this.permute(axes.with(a, axes.at(b) as number).with(b, axes.at(a) as number));
  }

  broadcastTo(shape: Shape): Value {
    return sameShape(shape, this.shape) ? this : this.through(broadcastView(this.view, shape));
  }

  slice(axis: number, start: number, size: number, step = 1): Value {
    return this.through(sliceView(this.view, axis, start, size, step));
  }

  reshape(shape: Shape): Value {
    const view = reshapeView(this.view, shape);
    return view ? this.through(view) : this.builder.copy(this).reshape(shape);
  }

  /** As `[outer, size of the axis, inner]`. */
  around(axis: number): Value {
    const [outer, inner] = [this.shape.slice(0, axis), this.shape.slice(axis + 1)];
    return this.reshape([elementCount(outer), this.shape[axis], elementCount(inner)]);
  }

  /** The same values in consecutive memory. */
  dense(): Value {
    return isDense(this.view) ? this : this.builder.copy(this);
  }

  through(view: View): Value {
    return new Value(this.builder, this.node, view, this.packed);
  }

  /** Reads the same node as packed floats or, with null, as their bits. */
  packedAs(packed: HalfDType | null): Value {
    return new Value(this.builder, this.node, this.view, packed);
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
    const alike = sameShape(real.view.strides, imag.view.strides);
    const aligned: Parts = alike ? parts : [real.dense(), imag.dense()];
    super(builder, aligned[0].node, aligned[0].view);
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

  override through(view: View): Value {
    const [real, imag] = this.aligned;
    const offset = view.offset + imag.view.offset - real.view.offset;
    return new ComplexValue(this.builder, [real.through(view), imag.through({ ...view, offset })]);
  }
}
