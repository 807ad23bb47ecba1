/** Dtypes, specs, and the typed arrays that hold each dtype's values. */

/** Half floats are widened, and a complex number is two neighbouring entries. */
export const arrayTypes = {
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  float32: Float32Array,
  float64: Float64Array,
  bool: Uint8Array,
  float16: Float32Array,
  bfloat16: Float32Array,
  complex64: Float32Array,
  complex128: Float64Array,
};

export type DType = keyof typeof arrayTypes;

export type TypedArray = (typeof arrayTypes)[DType]["prototype"] | Uint8ClampedArray;

export interface Complex {
  readonly re: number;
  readonly im: number;
}

export type Scalar = number | bigint | boolean | Complex;
export type NestedArray = Scalar | readonly NestedArray[];

export interface Spec {
  readonly dtype: DType;
  /** Null is an unknown size or rank, which only a traced tensor has. */
  readonly shape: readonly (number | null)[] | null;
}

/** A name is an unknown size too. Among a function's arguments, sizes with one name must be equal. */
export interface DeclaredSpec {
  readonly dtype: DType;
  readonly shape: readonly (number | string | null)[] | null;
}

export const isComplexNumber = (value: unknown): value is Complex =>
  typeof (value as Complex)?.re === "number" && typeof (value as Complex).im === "number";

export const isScalar = (value: unknown): value is Scalar =>
  ["number", "bigint", "boolean"].includes(typeof value) || isComplexNumber(value);

export const isSize = (value: unknown): boolean =>
  Number.isSafeInteger(value) && Number(value) >= 0;

export const isHalf = (dtype: DType): boolean => dtype.endsWith("float16");
export const isComplex = (dtype: DType): boolean => dtype.startsWith("complex");

export const elementCount = (shape: Spec["shape"]): number =>
  (shape ?? []).reduce<number>((count, size) => count * (size ?? 1), 1);

export const specKey = ({ dtype, shape }: DeclaredSpec): string => dtype + JSON.stringify(shape);

/** With no names. In the server's descriptions, a size past 32 bits may be a bigint. */
export const specOf = ({ dtype, shape }: DeclaredSpec): Spec => ({
  dtype,
  shape:
    shape?.map((size) => (size === null || typeof size === "string" ? null : Number(size))) ?? null,
});
