/**
 * Small tensors whose elements the importer knows: as numbers, or as formulas over the sizes of
 * other tensors. Shape arithmetic on them adds nothing to the function.
 */

import { type DType, isFloat } from "../../core/dtype.ts";
import { HostTensor } from "../../core/host-tensor.ts";
import type { Scalar } from "../../core/scalar.ts";
import type { Shape } from "../../core/shape.ts";
import { Tensor } from "../../ops/context.ts";
import type { Formula } from "../../ops/size-formulas.ts";

export type Size = Formula<Tensor>;

/** A bool is 0 or 1. Only an integer that no double holds is a bigint. */
export type Element = Size | bigint;

/** Sizes, axes and the lengths of a split are integers. More floats than a few are weights. */
export const mostElements = (dtype: DType): number => (isFloat(dtype) ? 16 : 1024);

export const isFormula = (element: Element): boolean => typeof element === "object";

export class Small extends Tensor {
  declare readonly shape: Shape;

  constructor(
    dtype: DType,
    shape: Shape,
    readonly elements: readonly Element[],
  ) {
    super({ dtype, shape });
  }

  static of(dtype: DType, shape: Shape, values: readonly Scalar[]): Small {
    const exact = (x: Scalar) =>
      typeof x === "bigint" && !Number.isSafeInteger(Number(x)) ? x : Number(x);
    return new Small(dtype, shape, values.map(exact));
  }

  static from(host: HostTensor): Small {
    return Small.of(host.dtype, host.shape, host.values());
  }

  get isConstant(): boolean {
    return !this.elements.some(isFormula);
  }

  toHost(): HostTensor {
    return HostTensor.of(this.dtype, this.shape, this.elements as Scalar[]);
  }

  /** It holds no memory. */
  override release(): void {}
}

/** The one number that `x` holds, if that is known. */
export function numberIn(x: Tensor | undefined): number | undefined {
  const [only, ...others] = x instanceof Small ? x.elements : [];
  return typeof only === "number" && others.length === 0 ? only : undefined;
}

/**
 * Thrown by a node that cannot be traced without the elements of `needed` or, if there is no such
 * tensor, without a size or a rank. `remainder.ts` then puts the node off until a call.
 */
export class Undecided extends Error {
  constructor(readonly needed?: Tensor) {
    super("a node needs what only a call can tell");
  }
}
