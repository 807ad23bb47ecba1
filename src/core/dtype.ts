/** The element types, and the rules that promote one to another. */

import { invalid } from "./status.ts";

export type DTypeKind = "bool" | "signed" | "unsigned" | "float" | "complex";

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
  float16: { kind: "float", bytes: 2 },
  bfloat16: { kind: "float", bytes: 2 },
  float32: { kind: "float", bytes: 4 },
  float64: { kind: "float", bytes: 8 },
  complex64: { kind: "complex", bytes: 8 },
  complex128: { kind: "complex", bytes: 16 },
} as const satisfies Record<string, { kind: DTypeKind; bytes: number }>;

export type DType = keyof typeof table;

export type HalfDType = "float16" | "bfloat16";

export const dtypes = Object.keys(table) as DType[];

export const isDType = (name: unknown): name is DType => dtypes.includes(name as DType);
export const kindOf = (dtype: DType): DTypeKind => table[dtype].kind;
export const bytesOf = (dtype: DType): number => table[dtype].bytes;
export const isFloat = (dtype: DType): boolean => kindOf(dtype) === "float";
export const isComplex = (dtype: DType): boolean => kindOf(dtype) === "complex";
export const isInexact = (dtype: DType): boolean => isFloat(dtype) || isComplex(dtype);
export const isHalf = (dtype: DType): dtype is HalfDType => isFloat(dtype) && bytesOf(dtype) === 2;
export const isInteger = (dtype: DType): boolean =>
  kindOf(dtype) === "signed" || kindOf(dtype) === "unsigned";

/** Whether gradients flow through tensors of this dtype. */
export const isDifferentiable = isInexact;

/** The dtype that arithmetic on `dtype` is done in. */
export const widened = (dtype: DType): DType => (isHalf(dtype) ? "float32" : dtype);

/** The dtype of a complex number's parts. A real dtype is its own. */
export function realOf(dtype: DType): DType {
  if (!isComplex(dtype)) return dtype;
  return dtype === "complex64" ? "float32" : "float64";
}

/** The narrowest complex dtype that holds a float or complex one. */
export function complexOf(dtype: DType): DType {
  return realOf(dtype) === "float64" ? "complex128" : "complex64";
}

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
  if (isComplex(a) || isComplex(b)) return complexOf(promote(realOf(a), realOf(b)));
  if (isHalf(a) && isHalf(b)) return "float32";
  if (kindOf(a) === kindOf(b)) return bytesOf(a) > bytesOf(b) ? a : b;
  if (isFloat(a) || isFloat(b)) return isFloat(a) ? a : b;
  const [signed, unsigned] = kindOf(a) === "signed" ? [a, b] : [b, a];
  const bytes = Math.max(bytesOf(signed), 2 * bytesOf(unsigned));
  return dtypeOfSize("signed", bytes) ?? "float64";
}

const kindOrder: Record<DTypeKind, number> = {
  bool: 0,
  signed: 1,
  unsigned: 1,
  float: 2,
  complex: 3,
};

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
export const floats: DTypeSet = { name: "a real floating-point dtype", has: isFloat };
export const inexact: DTypeSet = { name: "a floating-point or complex dtype", has: isInexact };
export const ordered: DTypeSet = {
  name: "a real dtype or bool",
  has: (dtype) => !isComplex(dtype),
};
export const realNumbers: DTypeSet = {
  name: "a real numeric dtype",
  has: (dtype) => isInteger(dtype) || isFloat(dtype),
};
export const bitwise: DTypeSet = {
  name: "an integer dtype or bool",
  has: (dtype) => !isInexact(dtype),
};
export const numbers: DTypeSet = { name: "a numeric dtype", has: (dtype) => dtype !== "bool" };

export function requireDType(subject: string, dtype: DType, set: DTypeSet): DType {
  if (!set.has(dtype)) throw invalid(`${subject} must have ${set.name}, got ${dtype}`, "dtype");
  return dtype;
}

/** Storing a value converts it as NumPy does, but never drops an imaginary part. */
export function requireStorable(from: DType, to: DType): DType {
  if (!isComplex(from) || isComplex(to) || to === "bool") return to;
  throw invalid(`a complex number cannot become ${to}`, "dtype");
}
