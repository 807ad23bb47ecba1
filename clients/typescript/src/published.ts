/** Calls of published functions, which take and give plain data and no tensors. */

import { invalid, TensorwireError } from "./errors.ts";
import { type ArrayOptions, flatten, hostFields, spell } from "./host-arrays.ts";
import { isPlainObject } from "./nest.ts";
import { optionsOf } from "./options.ts";
import {
  arrayTypes,
  type DType,
  isComplexNumber,
  isHalf,
  isScalar,
  type NestedArray,
  type Scalar,
  type TypedArray,
} from "./spec.ts";
import type { WaitOptions } from "./wire/channel.ts";
import type { Link } from "./wire/link.ts";

/** Numbers and nested arrays take the input's dtype. A typed array keeps its own. */
export type PublishedInput =
  NestedArray | TypedArray | (ArrayOptions & { readonly data: NestedArray | TypedArray });

export type PublishedInputs = readonly PublishedInput[] | Readonly<Record<string, PublishedInput>>;

/** `data` is as `Tensor.data` gives it. */
export interface PublishedArray {
  readonly dtype: DType;
  readonly shape: readonly number[];
  readonly data: TypedArray;
}

export interface PublishedOptions extends WaitOptions {
  /** By default, the latest. */
  readonly version?: number;
}

export interface PublishedReply<Outputs = unknown> {
  readonly version: number;
  /** Nested as the function's results were, with a `PublishedArray` for each tensor. */
  readonly outputs: Outputs;
}

const mapValues = (object: object, change: (value: never) => unknown) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value as never)]));

function encode(input: PublishedInput): object {
  const { data, ...options } = (
    isPlainObject(input) && !isScalar(input) ? input : { data: input }
  ) as {
    data: NestedArray | TypedArray;
  } & ArrayOptions;
  optionsOf("callPublished", options, ["dtype", "shape"]);
  if (Symbol.dispose in Object(data))
    throw invalid("callPublished: takes values, not tensors; `await tensor.array()` first");
  if (ArrayBuffer.isView(data) || options.dtype) return hostFields(data, options, "float64");
  const { shape, values } = flatten(data);
  // The server could take a first real number for the start of a pair.
  const asComplex = (x: Scalar) => (isComplexNumber(x) ? x : { re: Number(x), im: 0 });
  const uniform = values.some(isComplexNumber) ? values.map(asComplex) : values;
  return { shape: options.shape ?? shape, data: uniform.map(spell) };
}

function widened(bits: number, dtype: DType): number {
  const width = dtype === "float16" ? 10 : 7;
  const top = 0x7fff >> width;
  const [exponent, fraction] = [(bits >> width) & top, (bits % 2 ** width) / 2 ** width];
  const finite = (fraction + Math.sign(exponent)) * 2 ** (Math.max(exponent, 1) - (top >> 1));
  return (bits >> 15 ? -1 : 1) * (exponent < top ? finite : fraction ? Number.NaN : Infinity);
}

function decode(part: unknown): unknown {
  if (Array.isArray(part)) return part.map(decode);
  if (!isPlainObject(part)) return part;
  if (!(part.data instanceof Uint8Array)) return mapValues(part, decode);
  // The copy is aligned.
  const [dtype, { buffer }] = [part.dtype as DType, new Uint8Array(part.data)];
  const data = isHalf(dtype)
    ? Float32Array.from(new Uint16Array(buffer), (bits) => widened(bits, dtype))
    : new arrayTypes[dtype](buffer);
  return { dtype, shape: (part.shape as number[]).map(Number), data };
}

export async function callPublished(
  link: Link,
  name: string,
  inputs: PublishedInputs,
  options?: PublishedOptions,
): Promise<PublishedReply> {
  const { version, signal } = optionsOf("callPublished", options, ["version", "signal"]);
  if (!link.post)
    throw new TensorwireError("UNIMPLEMENTED", "callPublished: needs a session on a server");
  if (!Array.isArray(inputs) && !isPlainObject(inputs))
    throw invalid("callPublished: inputs go in an array, or in an object keyed by their names");
  const query = version === undefined ? "" : `?version=${encodeURIComponent(version)}`;
  const reply = await link.post<PublishedReply>(
    `/v1/functions/${encodeURIComponent(name)}/call${query}`,
    { inputs: Array.isArray(inputs) ? inputs.map(encode) : mapValues(inputs, encode) },
    signal,
  );
  return { version: reply.version, outputs: decode(reply.outputs) };
}
