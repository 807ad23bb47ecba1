/**
 * Builds a graph of primitives. It shares equal nodes and settles the empty cases, so that kernels
 * never see a size of zero. It also fixes the order of every sum, from shapes alone.
 */

import { type DType, integerRange, isFloat } from "../core/dtype.ts";
import { HostTensor } from "../core/host-tensor.ts";
import type { Scalar } from "../core/scalar.ts";
import { broadcastShapes, elementCount, type Shape } from "../core/shape.ts";
import type { KnownSpec } from "../core/spec.ts";
import { StatusError } from "../core/status.ts";
import {
  type FaultSite,
  type Primitive,
  type PrimitiveGraph,
  type PrimitiveNode,
  type Reducer,
  type ScalarFunction,
  scalarFunctions,
} from "./primitives.ts";
import { Value } from "./value.ts";
import { denseView, isDense, type View } from "./view.ts";

/** Long sums go block by block, which bounds their rounding error and lets threads share them. */
const rowBlock = 4096;
const columnBlock = 256;

/** Shorter rows are joined before they are reduced, since they would leave vector lanes idle. */
const shortRow = 64;

/** Larger constants are not worth comparing in search of a twin. */
const largestSharedConstant = 64;

export function identityOf(fn: Reducer, dtype: DType): Scalar {
  if (fn === "add") return 0;
  if (fn === "multiply") return 1;
  if (dtype === "bool") return fn === "minimum";
  const [least, greatest] = isFloat(dtype) ? [-Infinity, Infinity] : integerRange(dtype);
  return fn === "maximum" ? least : greatest;
}

export class PrimitiveBuilder {
  /** The op being lowered. */
  site: FaultSite = { node: 0, op: "" };

  private readonly nodes: PrimitiveNode[] = [];
  private readonly shared = new Map<string, PrimitiveNode>();
  private readonly checks = new Map<PrimitiveNode, FaultSite[]>();

  parameter(index: number, spec: KnownSpec): Value {
    return this.add({ kind: "parameter", index }, [], spec);
  }

  constant(tensor: HostTensor): Value {
    const { bytes } = tensor;
    const key = bytes.length > largestSharedConstant ? `${this.nodes.length}` : `=${bytes.join()}`;
    return this.add({ kind: "constant", bytes }, [], tensor, key);
  }

  full(shape: Shape, value: Scalar, dtype: DType): Value {
    return this.constant(HostTensor.of(dtype, [], [value])).broadcastTo(shape);
  }

  /** int64 positions along one axis, with size 1 on the other axes. */
  iota(shape: Shape, axis: number): Value {
    const spread = shape.map((size, index) => (index === axis ? size : 1));
    return this.add({ kind: "iota" }, [], { dtype: "int64", shape: spread });
  }

  /** Applies `fn` with broadcasting. Scalars take the dtype of the other operands. */
  map(fn: Exclude<ScalarFunction, "cast">, ...operands: (Value | Scalar)[]): Value {
    const alike = fn === "select" ? operands.slice(1) : operands;
    const { dtype } = alike.find((operand) => operand instanceof Value) as Value;
    const { dtypes, result } = scalarFunctions[fn];
    if (!dtypes.has(dtype) || alike.some((x) => x instanceof Value && x.dtype !== dtype)) {
      throw new StatusError("INTERNAL", `${fn} was lowered with operands of the wrong dtype`);
    }
    const values = operands.map((x) => (x instanceof Value ? x : this.full([], x, dtype)));
    return this.elementwise(fn, values, result ?? dtype);
  }

  cast(x: Value, dtype: DType): Value {
    return this.elementwise("cast", [x], dtype);
  }

  copy(x: Value): Value {
    return this.add({ kind: "map", fn: "cast" }, [x], x);
  }

  /** Folds `axes`, which stay in the shape with size 1. */
  reduce(fn: Reducer, x: Value, axes: readonly number[]): Value {
    const shape = x.shape.map((size, axis) => (axes.includes(axis) ? 1 : size));
    if (x.count === 0) return this.full(shape, identityOf(fn, x.dtype), x.dtype);
    if (x.dtype === "bool") return this.reduce(fn, x.cast("int32"), axes).cast("bool");
    const remaining = axes.filter((axis) => x.shape[axis] > 1).sort((a, b) => a - b);
    let result = x;
    for (let axis = remaining.pop(); axis !== undefined; axis = remaining.pop()) {
      while (remaining.at(-1) === axis - 1 && result.shape[axis] < shortRow) {
        const joined: number = result.shape[axis - 1] * result.shape[axis];
        result = result.reshape(result.shape.toSpliced(axis - 1, 2, joined, 1));
        axis = remaining.pop() as number;
      }
      while (result.shape[axis] > 1) result = this.reduceBlocks(fn, result, axis);
    }
    return result.reshape(shape);
  }

  /** Both operands have rank 2 or more; their batch axes broadcast. */
  matmul(a: Value, b: Value): Value {
    const [m, k] = a.shape.slice(-2);
    const n = b.shape[b.rank - 1];
    const batch = broadcastShapes(a.shape.slice(0, -2), b.shape.slice(0, -2));
    const shape = [...batch, m, n];
    if (k === 0) return this.full(shape, 0, a.dtype);
    if (k === 1) return this.map("multiply", a, b);
    if (n === 1 || m === 1) {
      const [row, column] = n === 1 ? [a, b.swapAxes(-1, -2)] : [a.swapAxes(-1, -2), b];
      const axis = shape.length - (n === 1 ? 1 : 2);
      return this.reduce("add", this.map("multiply", row, column), [axis]).reshape(shape);
    }
    if (b.rank === 2 && a.rank > 2) {
      return this.matmul(a.reshape([elementCount(batch) * m, k]), b).reshape(shape);
    }
    const operands = [a.broadcastTo([...batch, m, k]), b.broadcastTo([...batch, k, n])];
    return this.add({ kind: "matmul" }, operands, { dtype: a.dtype, shape });
  }

  /** Zeros of `spec`, with each part copied to its place. Places must not overlap. */
  assemble(spec: KnownSpec, parts: readonly { value: Value; place: View }[]): Value {
    const filled = parts.filter(({ value }) => value.count > 0);
    if (filled.length === 0) return this.full(spec.shape, 0, spec.dtype);
    if (filled.reduce((count, { value }) => count + value.count, 0) < elementCount(spec.shape)) {
      filled.unshift({ value: this.full(spec.shape, 0, spec.dtype), place: denseView(spec.shape) });
    }
    const values = filled.map(({ value }) => value.cast(spec.dtype));
    return this.add({ kind: "assemble", places: filled.map(({ place }) => place) }, values, spec);
  }

  /** The only source of indices that `gather` and `scatterAdd` accept. */
  checkIndex(indices: Value, size: number, { wrap }: { wrap: boolean }): Value {
    // A huge uint64 must not pass for a negative index.
    const signed = indices.dtype === "uint64" ? this.map("minimum", indices, 2n ** 62n) : indices;
    const wide = signed.cast("int64").dense();
    const checked = this.add({ kind: "checkIndex", size, wrap }, [wide], wide);
    if (checked.count > 0) {
      const sites = this.checks.get(checked.node) ?? [];
      sites.push(this.site);
      this.checks.set(checked.node, sites);
    }
    return checked;
  }

  gather(x: Value, indices: Value, axis: number): Value {
    const shape = x.shape.toSpliced(axis, 1, ...indices.shape);
    if (x.count === 0 || indices.count === 0) return this.full(shape, 0, x.dtype);
    const operands = [x.dense().around(axis), this.checked(indices, x.shape[axis])];
    return this.add({ kind: "gather" }, operands, { dtype: x.dtype, shape });
  }

  /** The transpose of `gather`: sums `updates` into zeros of `shape`. */
  scatterAdd(shape: Shape, updates: Value, indices: Value, axis: number): Value {
    const { dtype } = updates;
    if (updates.count === 0 || elementCount(shape) === 0) return this.full(shape, 0, dtype);
    const rows = updates.dense().reshape(shape.with(axis, indices.count)).around(axis);
    const operands = [rows, this.checked(indices, shape[axis])];
    return this.add({ kind: "scatterAdd", size: shape[axis] }, operands, { dtype, shape });
  }

  /** A primitive with a routine of its own. No operand may be empty unless the result is. */
  routine(primitive: Primitive, operands: readonly Value[], result: KnownSpec): Value {
    return this.add(primitive, operands, result);
  }

  finish(outputs: readonly Value[]): PrimitiveGraph {
    const nodes = outputs.map((value) => {
      const { node, view } = value;
      const whole = value.count === node.count && view.offset === 0 && isDense(view);
      return whole && node.primitive.kind !== "constant" ? node : this.copy(value).node;
    });
    return { nodes: this.nodes, outputs: nodes, checks: this.checks };
  }

  private checked(indices: Value, size: number): Value {
    const { primitive } = indices.node;
    if (primitive.kind !== "checkIndex" || primitive.size > size || !isDense(indices.view)) {
      throw new StatusError("INTERNAL", "an index was lowered without a bounds check");
    }
    return indices.reshape([indices.count]);
  }

  /** Computes once along each axis that every operand merely repeats. */
  private elementwise(fn: ScalarFunction, operands: readonly Value[], dtype: DType): Value {
    const shape = operands.map((x) => x.shape).reduce((a, b) => broadcastShapes(a, b));
    const spread = operands.map((x) => x.broadcastTo(shape));
    const distinct = shape.map((size, axis) =>
      size > 1 && spread.every((x) => x.view.strides[axis] === 0) ? 1 : size,
    );
    const narrowed = spread.map((x) => x.through({ ...x.view, shape: distinct }));
    return this.add({ kind: "map", fn }, narrowed, { dtype, shape: distinct }).broadcastTo(shape);
  }

  private reduceBlocks(fn: Reducer, x: Value, axis: number): Value {
    const length = x.shape[axis];
    const inner = elementCount(x.shape.slice(axis + 1));
    const block = Math.min(length, inner === 1 ? rowBlock : columnBlock);
    const shape = x.shape.with(axis, Math.ceil(length / block));
    const primitive: Primitive = { kind: "reduce", fn, reduction: { length, inner, block } };
    return this.add(primitive, [x], { dtype: x.dtype, shape });
  }

  private add(
    primitive: Primitive,
    operands: readonly Value[],
    { dtype, shape }: KnownSpec,
    primitiveKey = JSON.stringify(primitive),
  ): Value {
    const count = elementCount(shape);
    const reads = operands.map(
      ({ node, view: v }) => `${node.id}@${v.offset}:${v.shape}:${v.strides}`,
    );
    const key = `${primitiveKey} ${dtype} ${count} ${reads.join(" ")}`;
    let node = this.shared.get(key);
    if (!node) {
      const plain = operands.map(({ node, view }) => ({ node, view }));
      node = { id: this.nodes.length, primitive, operands: plain, dtype, count };
      this.nodes.push(node);
      this.shared.set(key, node);
    }
    return new Value(this, node, denseView(shape));
  }
}
