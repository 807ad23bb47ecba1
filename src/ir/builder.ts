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
import { StatusError } from "../core/status.ts";
import { complexMap, complexProduct } from "./complex.ts";
import { matmul, matmulPrimitive } from "./matmul.ts";
import { inMemoryOrder } from "./memory-order.ts";
import {
  barrierOp,
  type FaultSite,
  type Primitive,
  type PrimitiveGraph,
  type PrimitiveNode,
  type Reducer,
  type ScalarFunction,
  scalarFunctions,
} from "./primitives.ts";
import { ceilDivide, plus, product, sameDims, times } from "./sizes/arithmetic.ts";
import { type Dim, SizeExpr } from "./sizes/expression.ts";
import { broadcastDims, isLess, least } from "./sizes/guards.ts";
import { ComplexValue, EncodedValue, Value } from "./value.ts";
import { denseView, isDense, isWhole, sliceView, type View } from "./view.ts";

/** Long sums go block by block, which bounds their rounding error and lets threads share them. */
const rowBlock = 4096;
const columnBlock = 256;

/** Shorter rows are joined before they are reduced, since they would leave vector lanes idle. */
const shortRow = 64;

/** Larger constants are not worth comparing in search of a twin. */
const largestSharedConstant = 64;

const conversions = {
  float16: { pack: "toFloat16", unpack: "fromFloat16" },
  bfloat16: { pack: "toBfloat16", unpack: "fromBfloat16" },
} as const satisfies Record<HalfDType, Record<string, ScalarFunction>>;

type Dims = readonly Dim[];

interface OpenSpec {
  readonly dtype: DType;
  readonly shape: Dims;
}

/** An open size can be an operand, as a number can. */
type Term = Value | Scalar | SizeExpr;

const specOf = ({ dtype, dims }: Value): OpenSpec => ({ dtype, shape: dims });

interface Placed {
  readonly value: Value;
  readonly place: View<Dim>;
}

/** What a device's kernels can do beyond the plain primitives. */
export interface Abilities {
  /** Its matmul knows all of `Factors`, and it has the routines of `quantized-product.ts`. */
  readonly narrowProducts?: boolean;
  /** It has the routines of `window-routines.ts`. */
  readonly windows?: boolean;
  /** It has the routines `sort`, of `ordering.ts`, and `truePositions`, of `scan.ts`. */
  readonly sorting?: boolean;
  /** It has the routines of `fourier/passes.ts`. */
  readonly fourier?: boolean;
}

const hasParts = (x: Term): boolean => x instanceof ComplexValue || x instanceof Complex;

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

  /** Packed matrices, by the nodes that make them dense. */
  readonly packed = new Map<PrimitiveNode<Dim>, EncodedValue>();

  private readonly nodes: PrimitiveNode<Dim>[] = [];
  private readonly shared = new Map<string, PrimitiveNode<Dim>>();
  private readonly checks = new Map<PrimitiveNode<Dim>, FaultSite[]>();

  constructor(readonly abilities: Abilities = {}) {}

  parameter(index: number, spec: OpenSpec): Value {
    return this.given({ kind: "parameter", index, dtype: spec.dtype }, spec);
  }

  constant(tensor: HostTensor): Value {
    const { bytes } = tensor;
    const key = bytes.length > largestSharedConstant ? `${this.nodes.length}` : `=${bytes.join()}`;
    return this.given({ kind: "constant", bytes }, tensor, key);
  }

  full(shape: Dims, value: Scalar | SizeExpr, dtype: DType): Value {
    if (!(value instanceof SizeExpr))
      return this.constant(HostTensor.of(dtype, [], [value])).broadcastTo(shape);
    const example = HostTensor.of(dtype, [], [value.hint]);
    const primitive = { kind: "constant", bytes: example.bytes, open: { value, dtype } } as const;
    return this.given(primitive, example, `${dtype} ${value}`).broadcastTo(shape);
  }

  /** int64 positions along one axis, with size 1 on the other axes. */
  iota(shape: Dims, axis: number): Value {
    const spread = shape.map((size, index) => (index === axis ? size : 1));
    return this.add({ kind: "iota" }, [], { dtype: "int64", shape: spread });
  }

  /** Joins two real values of one dtype, with broadcasting. */
  complex(real: Value, imag: Value): Value {
    const shape = broadcastDims(real.dims, imag.dims);
    const spread = (part: Value) => this.unpack(part).broadcastTo(shape);
    return new ComplexValue(this, [spread(real), spread(imag)]);
  }

  /** The complex value whose parts lie along the last axis. */
  fromPairs(pairs: Value): Value {
    const part = (at: number) =>
      pairs.slice(pairs.rank - 1, at, 1).reshape(pairs.dims.slice(0, -1));
    return this.complex(part(0), part(1));
  }

  /** The parts along a new last axis, densely. They are not copied if they lie so already. */
  interleave({ real, imag, dims: shape, rank }: Value): Value {
    const { strides, offset } = real.layout;
    const asGiven = { shape: [...shape, 2], strides: [...strides, 1], offset };
    const areAdjacent =
      real.node === imag.node &&
      sameDims([...strides, plus(offset, 1)], [...imag.layout.strides, imag.layout.offset]);
    if (areAdjacent && isDense(asGiven)) return real.through(asGiven);
    const pairs = denseView([...shape, 2]);
    const parts = [real, imag].map((part, at) => ({
      value: part.reshape([...shape, 1]),
      place: sliceView(pairs, rank, at, 1),
    }));
    return this.assemble({ dtype: real.dtype, shape: pairs.shape }, parts);
  }

  conjugate(x: Value): Value {
    return hasParts(x) ? this.complex(x.real, this.map("negate", x.imag)) : x;
  }

  /** Applies a real-linear function to a real value, or to each part of a complex one. */
  eachPart(x: Value, fn: (part: Value) => Value): Value {
    return hasParts(x) ? this.complex(fn(x.real), fn(x.imag)) : fn(x);
  }

  /** Applies `fn` with broadcasting. Scalars take the dtype of the other operands. */
  map(fn: Exclude<ScalarFunction, "cast">, ...operands: Term[]): Value {
    const alike = fn === "select" ? operands.slice(1) : operands;
    const { dtype } = alike.find((operand) => operand instanceof Value) as Value;
    if (alike.some(hasParts)) {
      const asValue = (x: Term) =>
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
    return this.move(x, (raw) => this.add({ kind: "map", fn: "cast" }, [raw], specOf(raw)));
  }

  /** A copy that is shared with no plain one. Encoded weights stay as they are, for products to read. */
  barrier(x: Value): Value {
    if (x instanceof EncodedValue) return x;
    const { site } = this;
    this.site = { ...site, op: barrierOp };
    const copy = this.move(x, (raw) =>
      this.add({ kind: "map", fn: "cast" }, [raw], specOf(raw), barrierOp),
    );
    this.site = site;
    return copy;
  }

  /** Folds `axes`, which stay in the shape with size 1. */
  reduce(fn: Reducer, x: Value, axes: readonly number[]): Value {
    const shape = x.dims.map((size, axis) => (axes.includes(axis) ? 1 : size));
    if (x.size === 0) return this.full(shape, identityOf(fn, x.dtype), x.dtype);
    if (hasParts(x) && fn === "add") return this.eachPart(x, (part) => this.reduce(fn, part, axes));
    if (hasParts(x) && fn === "multiply")
      return axes.reduce((folded, axis) => complexProduct(this, folded, axis), x);
    if (x.dtype === "bool") return this.reduce(fn, x.cast("int32"), axes).cast("bool");
    const remaining = axes.filter((axis) => x.dims[axis] !== 1).sort((a, b) => a - b);
    let result = x;
    for (let axis = remaining.pop(); axis !== undefined; axis = remaining.pop()) {
      while (remaining.at(-1) === axis - 1 && isLess(result.dims[axis], shortRow)) {
        const joined: Dim = times(result.dims[axis - 1], result.dims[axis]);
        result = result.reshape(result.dims.toSpliced(axis - 1, 2, joined, 1));
        axis = remaining.pop() as number;
      }
      while (result.dims[axis] !== 1) result = this.reduceBlocks(fn, result, axis);
    }
    return result.reshape(shape);
  }

  /** Both operands have rank 2 or more; their batch axes broadcast. It sums in `dtype`. */
  matmul(a: Value, b: Value, dtype?: DType): Value {
    return matmul(this, a, b, dtype);
  }

  /** The `matmul` primitive. Its result has one axis for the rows, and `k` is at least 1. */
  product(a: Value, rowAxes: number, b: Value, dtype?: DType): Value {
    return matmulPrimitive(this, a, rowAxes, b, dtype);
  }

  /** Zeros of `spec`, with each part copied to its place. Only the first place may overlap others. */
  assemble(spec: OpenSpec, parts: readonly Placed[]): Value {
    if (isComplex(spec.dtype)) return this.assembleParts(spec, parts);
    const filled = parts.filter(({ value }) => value.size !== 0);
    if (filled.length === 0) return this.full(spec.shape, 0, spec.dtype);
    for (const { value, place } of filled) broadcastDims(value.dims, place.shape);
    const covered = filled.reduce<Dim>((count, { value }) => plus(count, value.size), 0);
    if (isLess(covered, product(spec.shape))) {
      filled.unshift({ value: this.full(spec.shape, 0, spec.dtype), place: denseView(spec.shape) });
    }
    const values = filled.map(({ value }) => value.cast(spec.dtype));
    return this.add({ kind: "assemble", places: filled.map(({ place }) => place) }, values, spec);
  }

  /** The only source of indices that gathers and scatters accept. */
  checkIndex(indices: Value, size: Dim, { wrap }: { wrap: boolean }): Value {
    // A huge uint64 must not pass for a negative index.
    const signed = indices.dtype === "uint64" ? this.map("minimum", indices, 2n ** 62n) : indices;
    const wide = signed.cast("int64").dense();
    const checked = this.add({ kind: "checkIndex", size, wrap }, [wide], specOf(wide));
    if (checked.size !== 0) {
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
    const shape = x.dims.toSpliced(axis, 1, ...indices.dims);
    if (x.size === 0 || indices.size === 0) return this.full(shape, 0, x.dtype);
    const taken = x instanceof EncodedValue && x.take(this.checked(indices, x.dims[axis]), axis);
    if (taken) return taken.reshape(shape);
    return this.move(x, (raw) => {
      const operands = [raw.dense().around(axis), this.checked(indices, x.dims[axis])];
      return this.add({ kind: "gather" }, operands, { dtype: raw.dtype, shape });
    });
  }

  /** The transpose of `gather`: sums `updates` into zeros of `shape`. */
  scatterAdd(shape: Dims, updates: Value, indices: Value, axis: number): Value {
    if (hasParts(updates))
      return this.eachPart(updates, (part) => this.scatterAdd(shape, part, indices, axis));
    const { dtype } = updates;
    if (updates.size === 0 || product(shape) === 0) return this.full(shape, 0, dtype);
    const rows = updates.dense().reshape(shape.with(axis, indices.size)).around(axis);
    const operands = [rows, this.checked(indices, shape[axis])];
    return this.add({ kind: "scatterAdd", size: shape[axis] }, operands, { dtype, shape });
  }

  /** `x` with `updates` of its dtype where `gather` would read. The last of equal indices wins. */
  scatterSet(x: Value, updates: Value, indices: Value, axis: number): Value {
    if (x.size === 0 || indices.size === 0) return x;
    if (hasParts(x)) {
      const side = (name: "real" | "imag") =>
        this.scatterSet(x[name], updates[name], indices, axis);
      return this.complex(side("real"), side("imag"));
    }
    if (x.packed) {
      const bits = updates.cast(x.packed).packedAs(null);
      return this.scatterSet(x.packedAs(null), bits, indices, axis).packedAs(x.packed);
    }
    const size = x.dims[axis];
    const rows = updates.dense().reshape(x.dims.with(axis, indices.size)).around(axis);
    const operands = [rows, this.checked(indices, size), x.dense()];
    return this.add({ kind: "scatterSet", size }, operands, specOf(x));
  }

  /** A primitive with a routine of its own. No operand may be empty unless the result is. */
  routine(primitive: Primitive<Dim>, operands: readonly Value[], result: OpenSpec): Value {
    return this.add(primitive, operands, result);
  }

  finish(outputs: readonly Value[]): PrimitiveGraph<Dim> {
    const nodes = outputs.map((output) => {
      const value = hasParts(output) ? this.interleave(output) : output.packedAs(null);
      const { node, layout } = value;
      return isWhole(layout, node.count) && node.primitive.kind !== "constant"
        ? node
        : this.copy(value).node;
    });
    return { nodes: this.nodes, outputs: nodes, checks: this.checks };
  }

  /** A value over memory in the host's layout, where the parts of a complex number are adjacent. */
  private given(primitive: Primitive<Dim>, { dtype, shape }: OpenSpec, key?: string): Value {
    if (isHalf(dtype))
      return this.add(primitive, [], { dtype: "uint16", shape }, key).packedAs(dtype);
    if (!isComplex(dtype)) return this.add(primitive, [], { dtype, shape }, key);
    return this.fromPairs(
      this.add(primitive, [], { dtype: realOf(dtype), shape: [...shape, 2] }, key),
    );
  }

  private assembleParts({ dtype, shape }: OpenSpec, parts: readonly Placed[]): Value {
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

  private checked(indices: Value, size: Dim): Value {
    const { primitive } = indices.node;
    if (
      primitive.kind !== "checkIndex" ||
      isLess(size, primitive.size) ||
      !isDense(indices.layout)
    ) {
      throw new StatusError("INTERNAL", "an index was lowered without a bounds check");
    }
    return indices.reshape([indices.size]);
  }

  /** Computes once along each axis that every operand merely repeats. */
  private elementwise(fn: ScalarFunction, operands: readonly Value[], dtype: DType): Value {
    const shape = operands.map((x) => x.dims).reduce((a, b) => broadcastDims(a, b));
    const spread = operands.map((x) => this.unpack(x).broadcastTo(shape));
    const distinct = shape.map((size, axis) =>
      size !== 0 && spread.every((x) => x.layout.strides[axis] === 0) ? 1 : size,
    );
    const narrowed = spread.map((x) => x.through({ ...x.layout, shape: distinct }));
    return inMemoryOrder(narrowed, (all) =>
      this.add({ kind: "map", fn }, all, { dtype, shape: all[0].dims }),
    ).broadcastTo(shape);
  }

  private reduceBlocks(fn: Reducer, x: Value, axis: number): Value {
    const length = x.dims[axis];
    const inner = product(x.dims.slice(axis + 1));
    const block = least(length, inner === 1 ? rowBlock : columnBlock);
    const shape = x.dims.with(axis, ceilDivide(length, block));
    const primitive: Primitive<Dim> = { kind: "reduce", fn, reduction: { length, inner, block } };
    return this.add(primitive, [x], { dtype: x.dtype, shape });
  }

  private add(
    primitive: Primitive<Dim>,
    inputs: readonly Value[],
    result: OpenSpec,
    primitiveKey = JSON.stringify(primitive),
  ): Value {
    const [dtype, shape] = [widened(result.dtype), result.shape];
    if (isComplex(dtype) || inputs.some(hasParts)) {
      throw new StatusError("INTERNAL", `${primitive.kind} was lowered with complex values`);
    }
    const operands = inputs.map((x) => this.unpack(x));
    const count = product(shape);
    const reads = operands.map(
      ({ node, layout: v }) => `${node.id}@${v.offset}:${v.shape}:${v.strides}`,
    );
    const key = `${primitiveKey} ${dtype} ${count} ${reads.join(" ")}`;
    let node = this.shared.get(key);
    if (!node) {
      const plain = operands.map(({ node, layout }) => ({ node, view: layout }));
      node = { id: this.nodes.length, primitive, operands: plain, dtype, count, op: this.site.op };
      this.nodes.push(node);
      this.shared.set(key, node);
    }
    return new Value(this, node, denseView(shape));
  }
}
