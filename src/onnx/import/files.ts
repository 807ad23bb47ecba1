/** Where a model's bytes come from: a file, and the files beside it that hold its external data. */

import { posix } from "node:path";
import { formatByteSize } from "../../core/byte-size.ts";
import { invalid, quote, StatusError } from "../../core/status.ts";
import { FileSet, splitUri } from "../../storage/checkpoints/file-set.ts";
import { damaged } from "../../storage/damage.ts";
import type { OpenFile } from "../../storage/files/file.ts";
import type { Volume } from "../../storage/files/volume.ts";
import { decodeModel, type GraphProto, type ModelProto, type TensorProto } from "../messages.ts";
import { requireLength, storedBytes } from "./tensors.ts";

export interface ModelFile extends Pick<OpenFile, "uri" | "size" | "readInto"> {
  /** All of it, if it is in memory already. */
  whole?(): Promise<Uint8Array>;
}

export interface ModelFiles {
  readonly model: ModelFile;
  /** `name` has been checked to lie in the model's folder. */
  beside(name: string): Promise<ModelFile>;
}

export async function usingStored<T>(
  volume: Volume,
  uri: string,
  use: (files: ModelFiles) => Promise<T>,
): Promise<T> {
  const opened = new FileSet(volume);
  try {
    const model = await opened.open(uri);
    const [folder] = splitUri(model.uri);
    return await use({
      model,
      beside: async (name) => opened.open(await volume.resolve(folder, name)),
    });
  } finally {
    await opened.close();
  }
}

/** The limit of protocol buffers. */
const mostModelBytes = 2 ** 31 - 1;

export function requireModest({ size }: ModelFile): void {
  if (size <= mostModelBytes) return;
  const message = `it has ${formatByteSize(size)}, and an ONNX file past 2G must keep its weights as external data`;
  throw new StatusError("RESOURCE_EXHAUSTED", message);
}

/** What people get in place of a model, by how it begins. */
const impostors: readonly (readonly [start: RegExp, what: string])[] = [
  [/^version https:\/\/git-lfs/, "a Git LFS pointer; run `git lfs pull`"],
  [/^\s*<(!doctype|html|\?xml)/i, "a web page; download the raw file"],
  [/^PK\p{Cc}{2}/u, "a zip archive, such as a PyTorch checkpoint; export it to ONNX"],
  [/^\p{Cc}\x8b/u, "a gzip archive; unpack it"],
  [/^GGUF/, "a GGUF file, which tw.load reads"],
  [/^.{8}\{"/s, "a safetensors file, which tw.load reads"],
  [/^.{4}ORTM/s, "in ONNX Runtime's own format; use the .onnx file"],
];

export function requireNoImpostor(start: Uint8Array, among = impostors): void {
  const text = Buffer.from(start.subarray(0, 64)).toString("latin1");
  const found = among.find(([pattern]) => pattern.test(text));
  if (found) throw invalid(`it is ${found[1]}`);
}

export function parseModel(bytes: Uint8Array): [ModelProto, GraphProto] {
  // A model begins with its IR version.
  if (bytes[0] !== 8) requireNoImpostor(bytes);
  const model = decodeModel(bytes);
  if (model.graph && model.opset_import.length > 0) return [model, model.graph];
  throw damaged(
    `it is cut short, or is no ONNX model: it has no ${model.graph ? "opsets" : "graph"}`,
  );
}

export interface Place {
  readonly name: string;
  readonly offset: number;
}

export function placeOf(tensor: TensorProto): Place {
  const facts = new Map(tensor.external_data.map(({ key, value }) => [key, value]));
  const location = facts.get("location") ?? "";
  const name = posix.normalize(location.replaceAll("\\", "/"));
  if (/^(\.{1,2}(\/|$)|\/|[a-z][\w+.-]*:)|\p{Cc}/iu.test(name))
    throw new StatusError(
      "PERMISSION_DENIED",
      `its data, ${quote(location)}, lies outside the model's folder`,
    );
  const [offset, length] = [
    facts.get("offset") ?? "0",
    facts.get("length") ?? `${storedBytes(tensor)}`,
  ];
  if (![offset, length].every((count) => /^\d{1,15}$/.test(count)))
    throw damaged(`its offset and length must be whole numbers, got ${quote([offset, length])}`);
  requireLength(tensor, Number(length));
  return { name, offset: Number(offset) };
}

export async function requireHolds(file: ModelFile, end: number): Promise<void> {
  if (end <= file.size) return;
  const start = new Uint8Array(Math.min(64, file.size));
  await file.readInto(0, start);
  try {
    requireNoImpostor(start, impostors.slice(0, 2));
    throw damaged(`it is cut short: it has ${file.size} bytes, and needs ${end}`);
  } catch (error) {
    throw (error as StatusError).within(file.uri);
  }
}
