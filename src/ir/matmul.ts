/** Lowers a matrix product: to the `matmul` primitive, or to whatever suits its operands better. */

import { bytesOf, type DType, isComplex, isInteger } from "../core/dtype.ts";
import { panelColumns } from "../core/encoding.ts";
import type { Scalar } from "../core/scalar.ts";
import { bilinear } from "./complex.ts";
import { type ComplexBuilder, complexMatmul } from "./complex-matmul.ts";
import { inParts } from "./deep-product.ts";
import type { Factors, PrimitiveNode, ScalarFunction } from "./primitives.ts";
import { isWalkable } from "./product.ts";
import { quantizedProduct, type Router } from "./quantized-product.ts";
import { product, sameDims, times } from "./sizes/arithmetic.ts";
import type { Dim } from "./sizes/expression.ts";
import { broadcastDims, isLess, tie } from "./sizes/guards.ts";
import { EncodedValue, type Value } from "./value.ts";
import { sizesIn } from "./view.ts";

interface Builder extends Router, ComplexBuilder {
  readonly packed: ReadonlyMap<PrimitiveNode<Dim>, EncodedValue>;
  readonly abilities: { readonly narrowProducts?: boolean };
  full(shape: readonly Dim[], value: Scalar, dtype: DType): Value;
  map(fn: Exclude<ScalarFunction, "cast">, ...operands: (Value | Scalar)[]): Value;
  reduce(fn: "add", x: Value, axes: readonly number[]): Value;
}

const shortResult = 16;

const transposed = (x: Value): Value => x.swapAxes(-1, -2);

const quantizationOf = (x: Value, axis: number) =>
  x instanceof EncodedValue && x.axis === axis ? x.source.quantization : undefined;

const isByte = ({ dtype }: Value): boolean => isInteger(dtype) && bytesOf(dtype) === 1;

/** A sum that wraps in int32 is right for any narrower integer too. */
export const sumsBytes = (p: Builder, a: Value, b: Value, dtype: DType): boolean =>
  !!p.abilities.narrowProducts && isByte(a) && isByte(b) && isInteger(dtype) && bytesOf(dtype) <= 4;

export function matmul(p: Builder, x: Value, y: Value, given?: DType): Value {
  const dtype = given ?? x.dtype;
  const [a, b] = given && !sumsBytes(p, x, y, given) ? [x.cast(given), y.cast(given)] : [x, y];
  if (isComplex(a.dtype) || isComplex(b.dtype)) return complexMatmul(p, a, b);
  const [m, k] = a.dims.slice(-2);
  const n = b.dims[b.rank - 1];
  const batch = broadcastDims(a.dims.slice(0, -2), b.dims.slice(0, -2));
  const shape = [...batch, m, n];
  const flipped = () => matmul(p, transposed(b), transposed(a), dtype);
  tie(k, b.dims[b.rank - 2]);
  if (k === 0 || product(shape) === 0) return p.full(shape, 0, dtype);
  // A sum starts from 0, so that even one product of -0 gives 0.
  if (k === 1) return p.map("add", p.map("multiply", a.cast(dtype), b.cast(dtype)), 0);

  const [{ narrowProducts }, format] = [p.abilities, quantizationOf(b, 0)];
  if (narrowProducts && format) return quantizedProduct(p, a, b as EncodedValue, format);
  if (narrowProducts && quantizationOf(a, 1)) return transposed(flipped());
  // A reduction fills its vectors however few the results, and widens its operands as it reads.
  const needsWidening = !narrowProducts && (a.packed || b.packed || format);
  if ((n === 1 || m === 1) && (needsWidening || isLess(times(m, n), shortResult))) {
    const [row, column] = n === 1 ? [a, transposed(b)] : [transposed(a), b];
    const terms = p.map("multiply", row.cast(dtype), column.cast(dtype));
    return p.reduce("add", terms, [shape.length - (n === 1 ? 1 : 2)]).reshape(shape);
  }
  if (b.rank === 2 && a.rank > 2)
    return matmul(p, a.reshape([times(product(batch), m), k]), b, dtype).reshape(shape);
  if (n === 1) return flipped().reshape(shape);
  const [left, right] = [a.broadcastTo([...batch, m, k]), b.broadcastTo([...batch, k, n])];
  return matmulPrimitive(p, left, 1, right, dtype);
}

/** A packed matrix as `Factors.inPanels` has it, or null for any other. */
function panelsOf(p: Builder, b: Value): Value | null {
  const [packed, batch] = [p.packed.get(b.node), b.dims.slice(0, -2)];
  if (!packed || product(batch) !== 1) return null;
  const matrix = packed.axis === 0 ? packed : transposed(packed);
  const { shape, strides, offset } = b.layout;
  if (!sameDims([...shape.slice(-2), ...strides.slice(-2), offset], sizesIn(matrix.layout)))
    return null;
  const inPanels = [...batch.map(() => 0), panelColumns, matrix.dims[0]];
  return packed.source.buffer.through({ shape, strides: inPanels, offset: 0 });
}

export function matmulPrimitive(
  p: Builder,
  a: Value,
  rowAxes: number,
  b: Value,
  given?: DType,
): Value {
  if (isComplex(a.dtype) || isComplex(b.dtype))
    return bilinear(p, a, b, (x, y) => matmulPrimitive(p, x, rowAxes, y));
  const [dtype, batch] = [given ?? a.dtype, b.dims.slice(0, -2)];
  const rowsOf = (x: Value, after: number) => product(x.dims.slice(after, after + rowAxes));
  if (sumsBytes(p, a, b, dtype)) {
    const [m, [k, n]] = [rowsOf(a, batch.length), b.dims.slice(-2)];
    const result = { dtype: "int32", shape: [...batch, m, n] } as const;
    const operands = [a.reshape([...batch, m, k]), b];
    return p.routine({ kind: "matmul", rowAxes: 1 }, operands, result).cast(dtype);
  }
  if (!isWalkable(a.layout, batch.length, rowAxes)) {
    const matrix = a.reshape([...batch, rowsOf(a, batch.length), b.dims[batch.length]]);
    return matmulPrimitive(p, matrix, 1, b, given);
  }
  const { narrowProducts } = p.abilities;
  const isMatrix = a.rank === b.rank;
  // Windows may be cut where a word of half floats does not end.
  const panels = narrowProducts && (isMatrix || !b.packed) && panelsOf(p, b);
  const half = (narrowProducts && b.packed) || undefined;
  const factors: Factors = {
    half,
    isBfloat16: (isMatrix && half === "bfloat16" && a.packed === half) || undefined,
    inPanels: panels ? true : undefined,
  };
  return inParts(p, a.cast(dtype), rowAxes, panels || b.cast(dtype), (left, right) => {
    const shape = right.dims.with(-2, rowsOf(left, right.rank - 2));
    const operands = [left, half ? right.packedAs(null) : right];
    return p.routine({ kind: "matmul", rowAxes, ...factors }, operands, { dtype, shape });
  });
}
