/** A tensor during lowering: a view of a primitive node. Shapes must already have been checked. */

import type { DType } from "../core/dtype.ts";
import { allAxes, elementCount, type Shape, sameShape } from "../core/shape.ts";
import type { Operand, PrimitiveNode } from "./primitives.ts";
import { broadcastView, isDense, permuteView, reshapeView, sliceView, type View } from "./view.ts";

interface Copier {
  cast(x: Value, dtype: DType): Value;
  copy(x: Value): Value;
}

export class Value implements Operand {
  constructor(
    private readonly builder: Copier,
    readonly node: PrimitiveNode,
    readonly view: View,
  ) {}

  get dtype(): DType {
    return this.node.dtype;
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

  cast(dtype: DType): Value {
    return dtype === this.dtype ? this : this.builder.cast(this, dtype);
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
    return new Value(this.builder, this.node, view);
  }
}
