/** The element types, and the rules that promote one to another. */

import { invalid } from "./status.ts";

export type DTypeKind = "bool" | "signed" | "unsigned" | "float";

const table = {
  bool: { kind: "bool", bytes: 1 },
  int8: { kind: "signed", bytes: 1 },
  int16: { kind: "signed", bytes: 2 },
  int32: { kind: "signed", bytes: 4 },
  int64: { kind: "signed", bytes: 8 },
  uint8: { kind: "unsigned", bytes: 1 },
  uint16: { kind: "unsigned", bytes: 2 },
  uint32: { kind: "unsigned", bytes: 4 },
  uint64: { kind: "unsigned", bytes: 8 },
  float32: { kind: "float", bytes: 4 },
  float64: { kind: "float", bytes: 8 },
} as const satisfies Record<string, { kind: DTypeKind; bytes: number }>;

export type DType = keyof typeof table;

export const dtypes = Object.keys(table) as DType[];

export const isDType = (name: unknown): name is DType => dtypes.includes(name as DType);
export const kindOf = (dtype: DType): DTypeKind => table[dtype].kind;
export const bytesOf = (dtype: DType): number => table[dtype].bytes;
export const isFloat = (dtype: DType): boolean => kindOf(dtype) === "float";
export const isInteger = (dtype: DType): boolean =>
  kindOf(dtype) === "signed" || kindOf(dtype) === "unsigned";

/** Whether gradients flow through tensors of this dtype. */
export const isDifferentiable = isFloat;

export function dtypeOfSize(kind: DTypeKind, bytes: number): DType | undefined {
  return dtypes.find((dtype) => kindOf(dtype) === kind && bytesOf(dtype) === bytes);
}

export function integerRange(dtype: DType): [min: bigint, max: bigint] {
  const span = 1n << BigInt(8 * bytesOf(dtype));
  return kindOf(dtype) === "signed" ? [-span / 2n, span / 2n - 1n] : [0n, span - 1n];
}

/** The array API's promotion, extended so that an integer with a float gives that float. */
export function promote(a: DType, b: DType): DType {
  if (a === b || b === "bool") return a;
  if (a === "bool") return b;
  if (kindOf(a) === kindOf(b)) return bytesOf(a) > bytesOf(b) ? a : b;
  if (isFloat(a) || isFloat(b)) return isFloat(a) ? a : b;
  const [signed, unsigned] = kindOf(a) === "signed" ? [a, b] : [b, a];
  const bytes = Math.max(bytesOf(signed), 2 * bytesOf(unsigned));
  return dtypeOfSize("signed", bytes) ?? "float64";
}

const kindOrder: Record<DTypeKind, number> = { bool: 0, signed: 1, unsigned: 1, float: 2 };

/** Whether a conversion loses at most range and precision: float to integer does not qualify. */
export function keepsKind(from: DType, to: DType): boolean {
  return kindOrder[kindOf(from)] <= kindOrder[kindOf(to)];
}

/** The dtypes that an op accepts, with the words that its errors use for them. */
export interface DTypeSet {
  readonly name: string;
  has(dtype: DType): boolean;
}

export const anyDType: DTypeSet = { name: "any dtype", has: () => true };
export const booleans: DTypeSet = { name: "bool", has: (dtype) => dtype === "bool" };
export const integers: DTypeSet = { name: "an integer dtype", has: isInteger };
export const floats: DTypeSet = { name: "a floating-point dtype", has: isFloat };
export const numbers: DTypeSet = { name: "a numeric dtype", has: (dtype) => dtype !== "bool" };

export function requireDType(subject: string, dtype: DType, set: DTypeSet): DType {
  if (!set.has(dtype)) throw invalid(`${subject} must have ${set.name}, got ${dtype}`, "dtype");
  return dtype;
}
