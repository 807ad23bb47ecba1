/** What every format of named tensors gives and takes. The formats know nothing of devices. */

import { distance } from "fastest-levenshtein";
import type { Encoding } from "../../core/encoding.ts";
import { elementCount, formatShape, maxRank, type Shape } from "../../core/shape.ts";
import type { KnownSpec } from "../../core/spec.ts";
import { StatusError } from "../../core/status.ts";
import type { Quantized } from "../../runtime/reader.ts";
import { damaged } from "../damage.ts";
import type { Job } from "./job.ts";

export const formats = ["tensorflow", "safetensors", "npz", "npy"] as const;

/** GGUF is only read. */
export type Format = (typeof formats)[number] | "gguf";

export const mostTensors = 250_000;
export const mostShards = 4096;
/** Of a header or an index, which is held whole. */
export const mostIndexBytes = 32 << 20;

/** A tensor's place in the host's memory, which may be wider than one typed array can be. */
export interface Memory {
  view(offset: number, length: number): Uint8Array;
}

export interface StoredTensor {
  readonly name: string;
  /** One of ours, `string`, or the format's name for one that we lack. */
  readonly dtype: string;
  readonly shape: Shape;
  /** If it is quantised. `fill` then writes the encoded buffer. */
  readonly encoding?: Encoding;
  /** The file to name in errors. */
  readonly uri: string;
  /** Shows that the files can hold what is claimed. Call it before any memory is taken. */
  check?(job: Job): Promise<void>;
  /** For our dtypes. It writes every byte, or fails. */
  fill(memory: Memory, job: Job): Promise<void>;
  /** For `string`, flat. */
  strings?(mostBytes: number): Promise<Uint8Array[]>;
}

/** The `__metadata__` of safetensors, or a GGUF file's, where all but text is JSON. */
export type Metadata = Readonly<Record<string, string>>;

export interface Contents {
  readonly tensors: readonly StoredTensor[];
  readonly metadata?: Metadata;
}

export interface Checkpoint {
  readonly uri: string;
  readonly format: Format;
  readonly metadata: Metadata;
  readonly tensors: ReadonlyMap<string, StoredTensor>;
}

export interface NumbersToSave extends KnownSpec {
  readonly name: string;
  /** The bytes may be the tensor's own, and so are good only until the save ends. */
  read(offset: number, length: number): Promise<Uint8Array>;
  /** For a format that can keep it so. */
  readonly quantized?: Quantized;
}

export interface StringsToSave {
  readonly name: string;
  readonly dtype: "string";
  readonly shape: Shape;
  readonly strings: readonly Uint8Array[];
}

export type TensorToSave = NumbersToSave | StringsToSave;

const longestShownName = 200;

/** TensorFlow's names are too long for `quote`. */
export const quoteName = (name: string): string => JSON.stringify(name.slice(0, longestShownName));

/** It names its file already. */
class Blamed extends StatusError {}

/** Rethrows an error with the file, and the tensor if there is one, before it. The innermost wins. */
export const blaming =
  (uri: string, name?: string) =>
  (error: unknown): never => {
    if (!(error instanceof StatusError) || error instanceof Blamed || error.code === "CANCELLED")
      throw error;
    const isNamed = error.message.startsWith(`${uri}: `);
    const problem = isNamed ? error.message.slice(uri.length + 2) : error.message;
    const tensor = name === undefined ? "" : `tensor ${quoteName(name)}: `;
    // Only a file's own claims lead a read past its end.
    const code = error.code === "OUT_OF_RANGE" ? "DATA_LOSS" : error.code;
    throw new Blamed(code, `${uri}: ${tensor}${problem}`, error.reason);
  };

export function blamed<T>(uri: string, name: string | undefined, body: () => T): T {
  try {
    return body();
  } catch (error) {
    return blaming(uri, name)(error);
  }
}

/** Stands for an entry that cannot even be described, so that the others can still be loaded. */
export function unreadable(name: string, uri: string, error: StatusError): StoredTensor {
  if (!["DATA_LOSS", "NOT_FOUND", "UNIMPLEMENTED"].includes(error.code)) throw error;
  const fail = () => Promise.reject(error);
  return { name, dtype: "unreadable", shape: [], uri, check: fail, fill: fail };
}

/** How TensorFlow's objects refer to each other. It is part of the format, and no one's value. */
const objectGraph = "_CHECKPOINTABLE_OBJECT_GRAPH";

/** What a load takes if it is given no names. */
export const namesToLoad = ({ tensors }: Checkpoint, excluded: ReadonlySet<string>): string[] =>
  [...tensors.values()]
    .filter(
      ({ name, dtype }) => !excluded.has(name) && (name !== objectGraph || dtype !== "string"),
    )
    .map(({ name }) => name);

export const isSize = (value: unknown): value is number =>
  Number.isSafeInteger(value) && (value as number) >= 0;

export function claimedShape(sizes: unknown): Shape {
  if (!Array.isArray(sizes) || sizes.length > maxRank || !sizes.every(isSize))
    throw damaged(`its shape is not a list of at most ${maxRank} sizes`);
  if (elementCount(sizes.map((size) => size || 1)) > 2 ** 48)
    throw damaged(`it claims the absurd shape ${formatShape(sizes)}`);
  return sizes;
}

export function requireWithin(fileBytes: number, offset: number, length: number): void {
  if (isSize(offset) && isSize(length) && offset + length <= fileBytes) return;
  throw damaged(`it claims ${length} bytes at ${offset}, but the file ends at ${fileBytes}`);
}

export function requireAtMost(count: number, most: number, things: string): void {
  if (count > most)
    throw new StatusError("RESOURCE_EXHAUSTED", `${count} ${things} are over the limit of ${most}`);
}

export function byName(tensors: readonly StoredTensor[]): Map<string, StoredTensor> {
  const named = new Map<string, StoredTensor>();
  for (const tensor of tensors) {
    if (named.has(tensor.name)) throw damaged(`it has two tensors named ${quoteName(tensor.name)}`);
    named.set(tensor.name, tensor);
  }
  return named;
}

/** The end of a message about a missing name. A name that holds the wanted one counts as near. */
export function suggesting(wanted: string, names: Iterable<string>): string {
  const plain = (name: string) => name.slice(0, longestShownName).toLowerCase();
  const sought = plain(wanted);
  const near = [...names]
    .map((name) => {
      const stem = plain(name.replace("/.ATTRIBUTES/VARIABLE_VALUE", ""));
      return {
        name,
        far: Math.min(distance(sought, stem), plain(name).includes(sought) ? 2 : 999),
      };
    })
    .filter(({ far }) => far <= Math.max(2, sought.length / 3))
    .sort((a, b) => a.far - b.far)
    .slice(0, 3);
  return near.length
    ? `; did you mean ${near.map(({ name }) => quoteName(name)).join(" or ")}?`
    : "";
}

export function tensorNamed({ uri, tensors }: Checkpoint, name: string): StoredTensor {
  const tensor = tensors.get(name);
  if (tensor) return tensor;
  const message = `${uri}: it has no tensor ${quoteName(name)}${suggesting(name, tensors.keys())}`;
  throw new StatusError("NOT_FOUND", message);
}
