/** Typed attrs: the parts of a call that are fixed in its signature. */

import { createHash } from "node:crypto";
import { type DType, dtypes, isDType } from "../core/dtype.ts";
import { HostTensor } from "../core/host-tensor.ts";
import { maxRank, type PartialShape, type Shape, type Size } from "../core/shape.ts";
import { formatSpec, splitBound, type TensorSpec } from "../core/spec.ts";
import { invalid, quote } from "../core/status.ts";
import { Graph } from "../ir/graph.ts";

/** An attr's type as `ops.json` publishes it. */
export interface AttrType {
  readonly kind:
    | "string"
    | "int"
    | "float"
    | "number"
    | "bool"
    | "dtype"
    | "shape"
    | "tensor"
    | "function"
    | "padding"
    | "list";
  readonly choices?: readonly string[];
  readonly item?: AttrType;
  /** Null is a value. */
  readonly nullable?: boolean;
  /** The shape may have unknown sizes. */
  readonly partial?: boolean;
}

export interface Attr<T> {
  readonly type: AttrType;
  readonly doc: string;
  /** Absent when the attr is required. */
  readonly default?: T;
  /** Its whole numbers are sizes, which a plan may leave open. */
  readonly holdsSizes?: true;
  parse(value: unknown): T;
}

export type OptionalAttr<T> = Attr<T> & { readonly default: T };

function simple<T>(type: AttrType, needs: string, accepts: (value: unknown) => boolean) {
  return (doc = ""): Attr<T> => ({
    type,
    doc,
    parse(value) {
      if (!accepts(value)) throw invalid(`needs ${needs}, got ${quote(value)}`);
      return value as T;
    },
  });
}

const isSize = (value: unknown): boolean => Number.isSafeInteger(value) && (value as number) >= 0;

const isShapeOf = (value: unknown, accepts: (size: unknown) => boolean): boolean =>
  Array.isArray(value) && value.length <= maxRank && value.every(accepts);

export const int = simple<number>({ kind: "int" }, "an integer", Number.isSafeInteger);
export const size = simple<number>({ kind: "int" }, "a non-negative integer", isSize);
export const positive = simple<number>(
  { kind: "int" },
  "a positive integer",
  (x) => isSize(x) && x !== 0,
);
export const float = simple<number>({ kind: "float" }, "a number", (x) => typeof x === "number");
/** A float, or an integer that is kept exact however large. */
export const exact = simple<number | bigint>({ kind: "number" }, "a number", (x) =>
  ["number", "bigint"].includes(typeof x),
);
export const bool = simple<boolean>({ kind: "bool" }, "a bool", (x) => typeof x === "boolean");
export const string = simple<string>({ kind: "string" }, "a string", (x) => typeof x === "string");
export const dtype = simple<DType>({ kind: "dtype" }, `one of ${dtypes.join(", ")}`, isDType);
export const tensor = simple<HostTensor>(
  { kind: "tensor" },
  "a tensor",
  (x) => x instanceof HostTensor,
);
export const graph = simple<Graph>({ kind: "function" }, "a function", (x) => x instanceof Graph);

/** An integer of any size, where all that lie beyond every tensor's sizes mean the same. */
export function offset(doc: string): Attr<number> {
  const farthest = 2 ** 52;
  const clamped = (value: unknown): unknown =>
    ["number", "bigint", "string"].includes(typeof value) && /^-?\d+$/.test(`${value}`)
      ? Math.max(-farthest, Math.min(Number(value), farthest))
      : value;
  return { ...int(doc), parse: (value) => int().parse(clamped(value)) };
}

export function choice<const T extends string>(choices: readonly T[], doc: string): Attr<T> {
  const needs = `one of ${choices.map((name) => quote(name)).join(", ")}`;
  return simple<T>({ kind: "string", choices }, needs, (x) => choices.includes(x as T))(doc);
}

/** A lone item stands for a list of one, as in NumPy's `axis=0` and `zeros(3)`. */
const asList = (value: unknown): unknown[] => (Array.isArray(value) ? value : [value]);

const sizes = simple<Shape>({ kind: "shape" }, `at most ${maxRank} non-negative integers`, (x) =>
  isShapeOf(x, isSize),
)();

export function shape(doc = ""): Attr<Shape> {
  return { ...sizes, doc, parse: (value) => sizes.parse(asList(value)) };
}

export const partialShape = simple<PartialShape>(
  { kind: "shape", partial: true, nullable: true },
  `null, or at most ${maxRank} sizes that are non-negative integers or null`,
  (x) => x === null || isShapeOf(x, (item) => item === null || isSize(item)),
);

const longestSizeName = 64;

/** A size that was typed as text would otherwise pass for a name. */
export const isSizeName = (text: string): boolean =>
  text.length <= longestSizeName && /^[\p{L}_]/u.test(text);

/** A partial shape in which a name may stand for an unknown size. */
export function parseNamedShape(given: unknown): Pick<TensorSpec, "shape" | "names"> {
  const isName = (item: unknown): item is string => typeof item === "string";
  if (!Array.isArray(given) || !given.some(isName)) return { shape: partialShape().parse(given) };
  const shape = partialShape().parse(given.map((item) => (isName(item) ? null : item)));
  const bad = given.find((x) => isName(x) && !isSizeName(x));
  const unclear = given.find((x) => isName(x) && bad === undefined && /<|≤/.test(splitBound(x)[0]));
  if (unclear !== undefined)
    throw invalid(`a bound is written as in "tokens<=512", got ${quote(unclear)}`);
  if (bad === undefined) return { shape, names: given.map((item) => (isName(item) ? item : null)) };
  const rule = `begin with a letter, and have at most ${longestSizeName} characters`;
  throw invalid(`a size's name must ${rule}, got ${quote(bad)}`);
}

export function list<T>(item: Attr<T>, doc: string): Attr<readonly T[]> {
  return {
    type: { kind: "list", item: item.type },
    doc,
    parse: (value) => asList(value).map((entry) => item.parse(entry)),
  };
}

export function withDefault<T>(attr: Attr<T>, value: NoInfer<T>): OptionalAttr<T> {
  return { ...attr, default: value };
}

/** Null unless given. */
export function optional<T>(attr: Attr<T>): OptionalAttr<T | null> {
  return {
    type: { ...attr.type, nullable: true },
    doc: attr.doc,
    default: null,
    parse: (value) => (value === null ? null : attr.parse(value)),
  };
}

/**
 * In the place of a size that a trace does not know yet. Arithmetic on it gives NaN, and either is
 * an unknown size in the shape that a rule gives. No client can send it.
 */
export const unknownSize = { valueOf: () => Number.NaN, toString: () => "_" } as unknown as number;

export const knownSizes = (sizes: readonly Size[]): Size[] =>
  sizes.map((each) => (Number.isFinite(each) ? each : null));

/**
 * The attr's whole numbers are sizes. The op's shape rule may then get `unknownSize` in place of one,
 * and its lowering an expression.
 */
export function sized<A extends Attr<unknown>>(attr: A): A & { readonly holdsSizes: true } {
  const hinted = (value: unknown): unknown => {
    try {
      return attr.parse(value);
    } catch (error) {
      const hint = "if it is a size that a trace does not know, take it from tw.shape(x)";
      throw invalid(`${(error as Error).message}; ${hint}`);
    }
  };
  const parse = (value: unknown): unknown => {
    const items = asList(value);
    if (!items.includes(unknownSize))
      return items.includes(null) ? hinted(value) : attr.parse(value);
    const standIns = items.map((item) => (item === unknownSize ? 1 : item));
    const checked = attr.parse(Array.isArray(value) ? standIns : 1);
    return Array.isArray(checked) ? items : value;
  };
  return { ...attr, parse, holdsSizes: true };
}

/** Text that is equal only for equal values of one attr. */
export function attrKey(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(attrKey)}]`;
  if (value instanceof Graph) return `#${value.id}`;
  if (value instanceof HostTensor) {
    const { bytes, shape } = value;
    const text =
      shape.length === 0 ? bytes.join() : createHash("sha256").update(bytes).digest("base64");
    return formatSpec(value) + text;
  }
  if (typeof value === "string") return JSON.stringify(value);
  return Object.is(value, -0) ? "-0" : String(value);
}
