/**
 * The few primitives that every op lowers to. A node's result is a flat buffer, and it reads its
 * operands through views, so moving data around is not a primitive. `D` is the type of a size: the
 * compiler leaves some open, and devices see only numbers.
 */

import {
  anyDType,
  bitwise,
  type DType,
  type DTypeSet,
  floats,
  type HalfDType,
  integers,
  numbers,
} from "../core/dtype.ts";
import type { StatusError } from "../core/status.ts";
import type { Factorization } from "./factorization.ts";
import type { Dim } from "./sizes/expression.ts";
import type { View } from "./view.ts";

interface ScalarFunctionFacts {
  readonly arity: number;
  /** The dtype that its operands share; the condition of `select` is bool. */
  readonly dtypes: DTypeSet;
  readonly result?: DType;
  /** Roughly how many additions take as long; 1 if absent. */
  readonly cost?: number;
}

const ofFloats = (arity: number, cost: number) => ({ arity, dtypes: floats, cost });

/** Each has two scalar functions, such as `sqrtReal` and `sqrtImag`, of a number's two parts. */
const complexFunctions = [
  "sqrt",
  "log",
  "acos",
  "sinh",
  "cosh",
  "tanh",
  "asinh",
  "acosh",
  "atanh",
] as const;

export type ComplexFunction = (typeof complexFunctions)[number];

export function forComplexParts<T>(
  make: (fn: ComplexFunction, part: "Real" | "Imag") => T,
): Record<`${ComplexFunction}${"Real" | "Imag"}`, T> {
  const entries = complexFunctions.flatMap((fn) =>
    (["Real", "Imag"] as const).map((part) => [fn + part, make(fn, part)]),
  );
  return Object.fromEntries(entries);
}

const functions = {
  /** Converts to the node's dtype; between equal dtypes it copies. */
  cast: { arity: 1, dtypes: anyDType },
  /** Half floats are held as their bits, in uint16. */
  toFloat16: { arity: 1, dtypes: floats, result: "uint16", cost: 12 },
  toBfloat16: { arity: 1, dtypes: floats, result: "uint16", cost: 6 },
  fromFloat16: { arity: 1, dtypes: integers, result: "float32", cost: 10 },
  fromBfloat16: { arity: 1, dtypes: integers, result: "float32" },
  /** The float whose bits a uint32 holds. */
  fromFloat32: { arity: 1, dtypes: integers, result: "float32" },
  select: { arity: 3, dtypes: anyDType },
  negate: { arity: 1, dtypes: numbers },
  abs: { arity: 1, dtypes: numbers },
  add: { arity: 2, dtypes: numbers },
  subtract: { arity: 2, dtypes: numbers },
  multiply: { arity: 2, dtypes: numbers },
  divide: { arity: 2, dtypes: floats, cost: 4 },
  maximum: { arity: 2, dtypes: anyDType },
  minimum: { arity: 2, dtypes: anyDType },
  equal: { arity: 2, dtypes: anyDType, result: "bool" },
  less: { arity: 2, dtypes: anyDType, result: "bool" },
  lessEqual: { arity: 2, dtypes: anyDType, result: "bool" },
  not: { arity: 1, dtypes: bitwise },
  and: { arity: 2, dtypes: bitwise },
  or: { arity: 2, dtypes: bitwise },
  xor: { arity: 2, dtypes: bitwise },
  sqrt: { arity: 1, dtypes: floats, cost: 6 },
  exp: { arity: 1, dtypes: floats, cost: 16 },
  expm1: { arity: 1, dtypes: floats, cost: 20 },
  log: { arity: 1, dtypes: floats, cost: 24 },
  log1p: { arity: 1, dtypes: floats, cost: 30 },
  tanh: { arity: 1, dtypes: floats, cost: 24 },
  /** Division rounds down, as in Python. By zero, integers give 0. */
  floorDivide: { arity: 2, dtypes: numbers, cost: 100 },
  remainder: { arity: 2, dtypes: numbers, cost: 100 },
  pow: { arity: 2, dtypes: numbers, cost: 70 },
  /** A count outside the width shifts every bit out. */
  shiftLeft: { arity: 2, dtypes: integers },
  shiftRight: { arity: 2, dtypes: integers },
  floor: ofFloats(1, 6),
  ceil: ofFloats(1, 6),
  trunc: ofFloats(1, 6),
  round: ofFloats(1, 4),
  /** The power of two at or below the magnitude, kept to where its reciprocal is a normal number. */
  binade: ofFloats(1, 3),
  copySign: ofFloats(2, 2),
  nextAfter: ofFloats(2, 10),
  hypot: ofFloats(2, 30),
  logAddExp: ofFloats(2, 120),
  log2: ofFloats(1, 24),
  log10: ofFloats(1, 200),
  sigmoid: ofFloats(1, 24),
  erf: ofFloats(1, 40),
  erfc: ofFloats(1, 40),
  sin: ofFloats(1, 40),
  cos: ofFloats(1, 40),
  tan: ofFloats(1, 40),
  asin: ofFloats(1, 30),
  acos: ofFloats(1, 30),
  atan: ofFloats(1, 30),
  atan2: ofFloats(2, 30),
  sinh: ofFloats(1, 40),
  cosh: ofFloats(1, 24),
  asinh: ofFloats(1, 50),
  acosh: ofFloats(1, 50),
  atanh: ofFloats(1, 50),
  ...forComplexParts(() => ofFloats(2, 1000)),
} as const satisfies Record<string, ScalarFunctionFacts>;

export type ScalarFunction = keyof typeof functions;

export const scalarFunctions: Record<ScalarFunction, ScalarFunctionFacts> = functions;

export const reducers = ["add", "multiply", "maximum", "minimum"] as const;

export type Reducer = (typeof reducers)[number];

export type Scanner = Extract<Reducer, "add" | "multiply">;

/**
 * Folds the middle axis of `[outer, length, inner]` in blocks, giving
 * `[outer, ceil(length / block), inner]`.
 */
export interface Reduction<D extends Dim = number> {
  readonly length: D;
  readonly inner: D;
  readonly block: D;
}

/** What is special about a product's operands. If they are 8-bit and it is not, it sums in int32. */
export interface Factors {
  /** B holds the bits of such floats. */
  readonly half?: HalfDType;
  /** A was widened from bfloat16, which B is too. */
  readonly isBfloat16?: true;
  /** B is packed. Its view holds only at the start of a word and of a panel. */
  readonly inPanels?: true;
}

export type Primitive<D extends Dim = number> =
  /** `dtype` is the tensor's, which differs from the node's if it is half or complex. */
  | { readonly kind: "parameter"; readonly index: number; readonly dtype: DType }
  /** With `open`, the bytes are written again when that is bound. */
  | {
      readonly kind: "constant";
      readonly bytes: Uint8Array;
      readonly open?: { readonly value: D; readonly dtype: DType };
    }
  /** In a plan's kernel, a node whose making is no concern of that kernel. */
  | { readonly kind: "stored" }
  /** From a dense uint64 key and counter, random uint32 `[2, count]`: low words, then high. */
  | { readonly kind: "threefry" }
  /** 0, 1, 2, ... */
  | { readonly kind: "iota" }
  /** Operands have one shape. */
  | { readonly kind: "map"; readonly fn: ScalarFunction }
  | { readonly kind: "reduce"; readonly fn: Reducer; readonly reduction: Reduction<D> }
  /**
   * `[...batch, ...rows, ...depth]` times `[...batch, k, n]`, where `rows` has `rowAxes` axes and
   * `depth` has `k` elements. Several axes let a convolution read its windows where they lie.
   * `product.ts` takes it apart.
   */
  | ({ readonly kind: "matmul"; readonly rowAxes: number } & Factors)
  | { readonly kind: "factorize"; readonly job: Factorization }
  /** A routine of the device that claimed an op. Its options are flags, names and small whole numbers. */
  | {
      readonly kind: "claimed";
      readonly routine: string;
      readonly options: Readonly<Record<string, boolean | number | string>>;
    }
  /** Copies each operand, in order, to its view of the result. Together they cover it. */
  | { readonly kind: "assemble"; readonly places: readonly View<D>[] }
  /**
   * Dense int64 indices, made safe for an axis of `size`. One that is out of range becomes 0 and
   * is reported as a fault. With `wrap`, negative indices count from the end.
   */
  | { readonly kind: "checkIndex"; readonly size: D; readonly wrap: boolean }
  /** Dense `[outer, size, inner]` at checked `[count]` indices gives `[outer, count, inner]`. */
  | { readonly kind: "gather" }
  /** Copies dense `[outer, size, inner]`, the third operand, then stores rows as `scatterAdd` adds them. */
  | { readonly kind: "scatterSet"; readonly size: D }
  /** Running totals along the middle axis of dense `[outer, length, inner]`. */
  | { readonly kind: "scan"; readonly fn: Scanner }
  /** Dense float64 to int64 in the same order. The zeros share a key, and NaN has the greatest. */
  | { readonly kind: "floatKey" }
  /** Dense int64 `[rows, length]` to `[rows, length, 2]`: keys and positions, sorted in runs. */
  | { readonly kind: "sortRuns"; readonly run: number }
  /** Merges each pair of such runs. `run` is a power of two. */
  | { readonly kind: "mergeRuns"; readonly run: number }
  /** For each dense int64 query, the second operand, how many of the ascending keys go before it. */
  | { readonly kind: "search"; readonly afterTies: boolean }
  /** Adds dense `[outer, count, inner]` into zeros of `[outer, size, inner]`, in index order. */
  | { readonly kind: "scatterAdd"; readonly size: D };

export interface Operand<D extends Dim = number> {
  readonly node: PrimitiveNode<D>;
  readonly view: View<D>;
}

export interface PrimitiveNode<D extends Dim = number> {
  /** Its place in its graph, after all of its operands. In a plan's kernel, that of its buffer. */
  readonly id: number;
  readonly primitive: Primitive<D>;
  readonly operands: readonly Operand<D>[];
  readonly dtype: DType;
  readonly count: D;
  /** The op that it was first made for, as profiles name it. */
  readonly op: string;
}

/** The `op` of the nodes that make an encoded matrix dense. */
export const decodingOp = "decode";

/** The op of a copy that waits for all the work that the program put before it. */
export const barrierOp = "barrier";

/** An op of the source graph that is to blame when a check fails. */
export interface FaultSite {
  /** The index of the graph's node. */
  readonly node: number;
  readonly op: string;
  /** Set when the op lies inside a function that the node calls. */
  readonly origin?: string;
  /** Set when the check guards something other than an index. */
  readonly fault?: StatusError;
}

export interface PrimitiveGraph<D extends Dim = number> {
  readonly nodes: readonly PrimitiveNode<D>[];
  /** Each output is the whole of a parameter or of a computed node. */
  readonly outputs: readonly PrimitiveNode<D>[];
  /** Checks run even when nothing uses their result, so that no fault goes unreported. */
  readonly checks: ReadonlyMap<PrimitiveNode<D>, readonly FaultSite[]>;
}
