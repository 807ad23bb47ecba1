/**
 * Builds a graph of primitives. It shares equal nodes and settles the empty cases, so that kernels
 * never see a size of zero. It also fixes the order of every sum, from shapes alone.
 * Every method but `routine` takes complex values too.
 */

import {
  bytesOf,
  complexOf,
  type DType,
  type HalfDType,
  integerRange,
  isComplex,
  isFloat,
  isHalf,
  realOf,
  widened,
} from "../core/dtype.ts";
import { HostTensor } from "../core/host-tensor.ts";
import { Complex, type Scalar } from "../core/scalar.ts";
import { broadcastShapes, elementCount, type Shape } from "../core/shape.ts";
import type { KnownSpec } from "../core/spec.ts";
import { StatusError } from "../core/status.ts";
import { bilinear, complexMap, complexProduct } from "./complex.ts";
import { inParts } from "./deep-product.ts";
import {
  type FaultSite,
  type Primitive,
  type PrimitiveGraph,
  type PrimitiveNode,
  type Reducer,
  type ScalarFunction,
  scalarFunctions,
} from "./primitives.ts";
import { ComplexValue, Value } from "./value.ts";
import { denseView, isDense, isWhole, sliceView, type View } from "./view.ts";

/** Long sums go block by block, which bounds their rounding error and lets threads share them. */
const rowBlock = 4096;
const columnBlock = 256;

/** Shorter rows are joined before they are reduced, since they would leave vector lanes idle. */
const shortRow = 64;

const shortResult = 16;

/** Larger constants are not worth comparing in search of a twin. */
const largestSharedConstant = 64;

const conversions = {
  float16: { pack: "toFloat16", unpack: "fromFloat16" },
  bfloat16: { pack: "toBfloat16", unpack: "fromBfloat16" },
} as const satisfies Record<HalfDType, Record<string, ScalarFunction>>;

interface Placed {
  readonly value: Value;
  readonly place: View;
}

const hasParts = (x: Value | Scalar): boolean => x instanceof ComplexValue || x instanceof Complex;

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
    return this.given({ kind: "parameter", index, dtype: spec.dtype }, spec);
  }

  constant(tensor: HostTensor): Value {
    const { bytes } = tensor;
    const key = bytes.length > largestSharedConstant ? `${this.nodes.length}` : `=${bytes.join()}`;
    return this.given({ kind: "constant", bytes }, tensor, key);
  }

  full(shape: Shape, value: Scalar, dtype: DType): Value {
    return this.constant(HostTensor.of(dtype, [], [value])).broadcastTo(shape);
  }

  /** int64 positions along one axis, with size 1 on the other axes. */
  iota(shape: Shape, axis: number): Value {
    const spread = shape.map((size, index) => (index === axis ? size : 1));
    return this.add({ kind: "iota" }, [], { dtype: "int64", shape: spread });
  }

  /** Joins two real values of one dtype, with broadcasting. */
  complex(real: Value, imag: Value): Value {
    const shape = broadcastShapes(real.shape, imag.shape);
    const spread = (part: Value) => this.unpack(part).broadcastTo(shape);
    return new ComplexValue(this, [spread(real), spread(imag)]);
  }

  conjugate(x: Value): Value {
    return hasParts(x) ? this.complex(x.real, this.map("negate", x.imag)) : x;
  }

  /** Applies a real-linear function to a real value, or to each part of a complex one. */
  eachPart(x: Value, fn: (part: Value) => Value): Value {
    return hasParts(x) ? this.complex(fn(x.real), fn(x.imag)) : fn(x);
  }

  /** Applies `fn` with broadcasting. Scalars take the dtype of the other operands. */
  map(fn: Exclude<ScalarFunction, "cast">, ...operands: (Value | Scalar)[]): Value {
    const alike = fn === "select" ? operands.slice(1) : operands;
    const { dtype } = alike.find((operand) => operand instanceof Value) as Value;
    if (alike.some(hasParts)) {
      const asValue = (x: Value | Scalar) =>
        x instanceof Value ? x : this.full([], x, hasParts(x) ? complexOf(dtype) : realOf(dtype));
      return complexMap(this, fn, operands.map(asValue));
    }
    const { dtypes, result } = scalarFunctions[fn];
    if (!dtypes.has(dtype) || alike.some((x) => x instanceof Value && x.dtype !== dtype)) {
      throw new StatusError("INTERNAL", `${fn} was lowered with operands of the wrong dtype`);
    }
    const values = operands.map((x) => (x instanceof Value ? x : this.full([], x, dtype)));
    return this.elementwise(fn, values, result ?? dtype);
  }

  cast(x: Value, dtype: DType): Value {
    if (isComplex(dtype))
      return this.complex(x.real.cast(realOf(dtype)), x.imag.cast(realOf(dtype)));
    if (hasParts(x))
      return dtype === "bool" ? this.map("not", this.map("equal", x, 0)) : x.real.cast(dtype);
    if (!isHalf(dtype)) return this.elementwise("cast", [x], dtype);
    // float32 would round a wide integer a first time.
    const exact = x.cast(x.dtype === "float32" || bytesOf(x.dtype) < 4 ? "float32" : "float64");
    return this.map(conversions[dtype].pack, exact).packedAs(dtype);
  }

  /** The value as a tensor of `dtype` lies in memory, which is packed only if `dtype` is half. */
  storedAs(x: Value, dtype: DType): Value {
    return isHalf(dtype) ? x.cast(dtype) : this.unpack(x.cast(dtype));
  }

  copy(x: Value): Value {
    return this.move(x, (raw) => this.add({ kind: "map", fn: "cast" }, [raw], raw));
  }

  /** Folds `axes`, which stay in the shape with size 1. */
  reduce(fn: Reducer, x: Value, axes: readonly number[]): Value {
    const shape = x.shape.map((size, axis) => (axes.includes(axis) ? 1 : size));
    if (x.count === 0) return this.full(shape, identityOf(fn, x.dtype), x.dtype);
    if (hasParts(x) && fn === "add") return this.eachPart(x, (part) => this.reduce(fn, part, axes));
    if (hasParts(x) && fn === "multiply")
      return axes.reduce((product, axis) => complexProduct(this, product, axis), x);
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
    if (hasParts(a) || hasParts(b)) return bilinear(this, a, b, (x, y) => this.matmul(x, y));
    const [m, k] = a.shape.slice(-2);
    const n = b.shape[b.rank - 1];
    const batch = broadcastShapes(a.shape.slice(0, -2), b.shape.slice(0, -2));
    const shape = [...batch, m, n];
    if (k === 0) return this.full(shape, 0, a.dtype);
    // A sum starts from 0, so that even one product of -0 gives 0.
    if (k === 1) return this.map("add", this.map("multiply", a, b), 0);
    // A reduction fills its vectors however few the results, and widens half floats as it reads.
    if ((n === 1 || m === 1) && (m * n < shortResult || a.packed || b.packed)) {
      const [row, column] = n === 1 ? [a, b.swapAxes(-1, -2)] : [a.swapAxes(-1, -2), b];
      const axis = shape.length - (n === 1 ? 1 : 2);
      return this.reduce("add", this.map("multiply", row, column), [axis]).reshape(shape);
    }
    if (b.rank === 2 && a.rank > 2) {
      return this.matmul(a.reshape([elementCount(batch) * m, k]), b).reshape(shape);
    }
    if (n === 1) return this.matmul(b.swapAxes(-1, -2), a.swapAxes(-1, -2)).reshape(shape);
    return this.product(a.broadcastTo([...batch, m, k]), 1, b.broadcastTo([...batch, k, n]));
  }

  /** The `matmul` primitive. Its result has one axis for the rows, and `k` is at least 1. */
  product(a: Value, rowAxes: number, b: Value): Value {
    if (hasParts(a) || hasParts(b))
      return bilinear(this, a, b, (x, y) => this.product(x, rowAxes, y));
    return inParts(this, a, rowAxes, b, (left, right) => {
      const batch = right.shape.slice(0, -2);
      const m = elementCount(left.shape.slice(batch.length, batch.length + rowAxes));
      const shape = [...batch, m, ...right.shape.slice(-1)];
      return this.add({ kind: "matmul", rowAxes }, [left, right], { dtype: a.dtype, shape });
    });
  }

  /** Zeros of `spec`, with each part copied to its place. Places must not overlap. */
  assemble(spec: KnownSpec, parts: readonly Placed[]): Value {
    if (isComplex(spec.dtype)) return this.assembleParts(spec, parts);
    const filled = parts.filter(({ value }) => value.count > 0);
    if (filled.length === 0) return this.full(spec.shape, 0, spec.dtype);
    if (filled.reduce((count, { value }) => count + value.count, 0) < elementCount(spec.shape)) {
      filled.unshift({ value: this.full(spec.shape, 0, spec.dtype), place: denseView(spec.shape) });
    }
    const values = filled.map(({ value }) => value.cast(spec.dtype));
    return this.add({ kind: "assemble", places: filled.map(({ place }) => place) }, values, spec);
  }

  /** The only source of indices that gathers and scatters accept. */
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

  /** Spoils the op's outputs with `fault` if any element of the bool `failed` is true. */
  refuse(failed: Value, fault: StatusError): void {
    const { site } = this;
    this.site = { ...site, fault };
    this.checkIndex(failed, 1, { wrap: false });
    this.site = site;
  }

  gather(x: Value, indices: Value, axis: number): Value {
    const shape = x.shape.toSpliced(axis, 1, ...indices.shape);
    if (x.count === 0 || indices.count === 0) return this.full(shape, 0, x.dtype);
    return this.move(x, (raw) => {
      const operands = [raw.dense().around(axis), this.checked(indices, x.shape[axis])];
      return this.add({ kind: "gather" }, operands, { dtype: raw.dtype, shape });
    });
  }

  /** The transpose of `gather`: sums `updates` into zeros of `shape`. */
  scatterAdd(shape: Shape, updates: Value, indices: Value, axis: number): Value {
    if (hasParts(updates))
      return this.eachPart(updates, (part) => this.scatterAdd(shape, part, indices, axis));
    const { dtype } = updates;
    if (updates.count === 0 || elementCount(shape) === 0) return this.full(shape, 0, dtype);
    const rows = updates.dense().reshape(shape.with(axis, indices.count)).around(axis);
    const operands = [rows, this.checked(indices, shape[axis])];
    return this.add({ kind: "scatterAdd", size: shape[axis] }, operands, { dtype, shape });
  }

  /** `x` with `updates` of its dtype where `gather` would read. The last of equal indices wins. */
  scatterSet(x: Value, updates: Value, indices: Value, axis: number): Value {
    if (x.count === 0 || indices.count === 0) return x;
    if (hasParts(x)) {
      const side = (name: "real" | "imag") =>
        this.scatterSet(x[name], updates[name], indices, axis);
      return this.complex(side("real"), side("imag"));
    }
    const size = x.shape[axis];
    const rows = updates.dense().reshape(x.shape.with(axis, indices.count)).around(axis);
    const operands = [rows, this.checked(indices, size), x.dense()];
    return this.add({ kind: "scatterSet", size }, operands, x);
  }

  /** A primitive with a routine of its own. No operand may be empty unless the result is. */
  routine(primitive: Primitive, operands: readonly Value[], result: KnownSpec): Value {
    return this.add(primitive, operands, result);
  }

  finish(outputs: readonly Value[]): PrimitiveGraph {
    const nodes = outputs.map((output) => {
      const value = hasParts(output) ? this.interleave(output) : output.packedAs(null);
      const { node, view } = value;
      return isWhole(view, node.count) && node.primitive.kind !== "constant"
        ? node
        : this.copy(value).node;
    });
    return { nodes: this.nodes, outputs: nodes, checks: this.checks };
  }

  /** A value over memory in the host's layout, where the parts of a complex number are adjacent. */
  private given(primitive: Primitive, { dtype, shape }: KnownSpec, key?: string): Value {
    if (isHalf(dtype))
      return this.add(primitive, [], { dtype: "uint16", shape }, key).packedAs(dtype);
    if (!isComplex(dtype)) return this.add(primitive, [], { dtype, shape }, key);
    const pairs = this.add(primitive, [], { dtype: realOf(dtype), shape: [...shape, 2] }, key);
    const part = (at: number) => pairs.slice(shape.length, at, 1).reshape(shape);
    return this.complex(part(0), part(1));
  }

  private interleave({ real, imag, shape, rank }: Value): Value {
    const pairs = denseView([...shape, 2]);
    const parts = [real, imag].map((part, at) => ({
      value: part.reshape([...shape, 1]),
      place: sliceView(pairs, rank, at, 1),
    }));
    return this.assemble({ dtype: real.dtype, shape: pairs.shape }, parts);
  }

  private assembleParts({ dtype, shape }: KnownSpec, parts: readonly Placed[]): Value {
    const side = (name: "real" | "imag") =>
      this.assemble(
        { dtype: realOf(dtype), shape },
        parts.map(({ value, place }) => ({ value: value[name], place })),
      );
    return this.complex(side("real"), side("imag"));
  }

  /** Applies a function that only moves elements, and so need not widen packed ones. */
  private move(x: Value, fn: (raw: Value) => Value): Value {
    return x.packed ? fn(x.packedAs(null)).packedAs(x.packed) : this.eachPart(x, fn);
  }

  private unpack(x: Value): Value {
    return x.packed ? this.map(conversions[x.packed].unpack, x.packedAs(null)) : x;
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
    const spread = operands.map((x) => this.unpack(x).broadcastTo(shape));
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
    inputs: readonly Value[],
    result: KnownSpec,
    primitiveKey = JSON.stringify(primitive),
  ): Value {
    const [dtype, shape] = [widened(result.dtype), result.shape];
    if (isComplex(dtype) || inputs.some(hasParts)) {
      throw new StatusError("INTERNAL", `${primitive.kind} was lowered with complex values`);
    }
    const operands = inputs.map((x) => this.unpack(x));
    const count = elementCount(shape);
    const reads = operands.map(
      ({ node, view: v }) => `${node.id}@${v.offset}:${v.shape}:${v.strides}`,
    );
    const key = `${primitiveKey} ${dtype} ${count} ${reads.join(" ")}`;
    let node = this.shared.get(key);
    if (!node) {
      const plain = operands.map(({ node, view }) => ({ node, view }));
      node = { id: this.nodes.length, primitive, operands: plain, dtype, count, op: this.site.op };
      this.nodes.push(node);
      this.shared.set(key, node);
    }
    return new Value(this, node, denseView(shape));
  }
}
