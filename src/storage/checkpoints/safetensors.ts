/** One safetensors file: the length of a JSON header, the header, and the tensors' bytes. */

import type { DType } from "../../core/dtype.ts";
import { elementCount, formatShape } from "../../core/shape.ts";
import { byteSize, formatSpec } from "../../core/spec.ts";
import { invalid } from "../../core/status.ts";
import { damaged, parsing } from "../damage.ts";
import type { OpenFile } from "../files/file.ts";
import type { Write } from "../files/volume.ts";
import {
  blamed,
  type Contents,
  claimedShape,
  isSize,
  type Metadata,
  mostIndexBytes,
  mostTensors,
  type NumbersToSave,
  quoteName,
  requireAtMost,
  requireWithin,
  type StoredTensor,
} from "./checkpoint.ts";
import { fillRun, sourceAt } from "./filling.ts";
import { float8Values, widening } from "./float8.ts";
import type { Job } from "./job.ts";
import { asStored, withNotes, withoutNotes } from "./quantized.ts";
import { writeNumbers } from "./writing.ts";

/** Widest first, which is the order that leaves every tensor aligned. */
const codes = new Map<DType, string>([
  ["uint64", "U64"],
  ["int64", "I64"],
  ["float64", "F64"],
  ["complex64", "C64"],
  ["float32", "F32"],
  ["uint32", "U32"],
  ["int32", "I32"],
  ["bfloat16", "BF16"],
  ["float16", "F16"],
  ["uint16", "U16"],
  ["int16", "I16"],
  ["int8", "I8"],
  ["uint8", "U8"],
  ["bool", "BOOL"],
]);
const dtypesByCode = new Map([...codes].map(([dtype, code]) => [code, dtype]));

const metadataKey = "__metadata__";

export function jsonObject(bytes: Uint8Array, subject: string): Record<string, unknown> {
  const text = parsing(subject, () => new TextDecoder("utf-8", { fatal: true }).decode(bytes));
  const value = parsing(subject, () => JSON.parse(text));
  if (value === null || typeof value !== "object" || Array.isArray(value))
    throw damaged(`${subject} is not a JSON object`);
  return value;
}

function storedTensor(file: OpenFile, base: number, name: string, fields: unknown) {
  const { dtype: code, shape: sizes, data_offsets: range } = Object(fields);
  if (typeof code !== "string" || !/^[A-Z0-9_]{1,32}$/.test(code))
    throw damaged("its dtype is malformed");
  if (!Array.isArray(range) || range.length !== 2 || !range.every(isSize))
    throw damaged("its offsets are malformed");
  const [dtype, shape] = [dtypesByCode.get(code), claimedShape(sizes)];
  const [offset, length] = [base + range[0], range[1] - range[0]];
  requireWithin(file.size, offset, length);
  if (dtype && byteSize({ dtype, shape }) !== length)
    throw damaged(`${formatSpec({ dtype, shape })} does not take ${length} bytes`);
  const narrow = float8Values.get(code);
  if (narrow && elementCount(shape) !== length)
    throw damaged(`${code}${formatShape(shape)} does not take ${length} bytes`);
  const tensor: StoredTensor = {
    name,
    dtype: narrow ? "float32" : (dtype ?? code),
    shape,
    uri: file.uri,
    fill: narrow
      ? widening(file, offset, shape, narrow)
      : (memory, job) =>
          fillRun(sourceAt(file, offset), { dtype: dtype as DType, shape }, memory, job),
  };
  return { tensor, offset, length };
}

/** The format allows only strings, but other values are no reason to refuse the weights. */
const metadataIn = (header: Record<string, unknown>): Metadata =>
  Object.fromEntries(
    Object.entries(typeof header[metadataKey] === "object" ? (header[metadataKey] ?? {}) : {}).map(
      ([key, value]) => [
        key,
        typeof value === "string" ? value : parsing("its metadata", () => JSON.stringify(value)),
      ],
    ),
  );

export async function readSafetensors(file: OpenFile): Promise<Contents> {
  if (file.size < 8) throw damaged(`it ends after ${file.size} bytes, before any header`);
  const length = Number((await file.read(0, 8)).readBigUInt64LE());
  if (8 + length > file.size)
    throw damaged(`its header claims ${length} bytes, but the file ends at ${file.size}`);
  requireAtMost(length, mostIndexBytes, "bytes of header");
  const header = jsonObject(await file.read(8, length), "its header");
  const names = Object.keys(header).filter((name) => name !== metadataKey);
  requireAtMost(names.length, mostTensors, "tensors");
  const entries = names.map((name) =>
    blamed(file.uri, name, () => storedTensor(file, 8 + length, name, header[name])),
  );
  // The format has no checksum, but the tensors must fill the file exactly.
  let end = 8 + length;
  for (const entry of entries.toSorted((a, b) => a.offset - b.offset || a.length - b.length)) {
    if (entry.offset !== end)
      throw damaged(`tensor ${quoteName(entry.tensor.name)}: it overlaps another or leaves a gap`);
    end += entry.length;
  }
  if (end !== file.size) throw damaged(`its last ${file.size - end} bytes belong to no tensor`);
  return withoutNotes(
    entries.map(({ tensor }) => tensor),
    metadataIn(header),
  );
}

export async function writeSafetensors(
  given: readonly NumbersToSave[],
  write: Write,
  job: Job,
  notes?: Metadata,
) {
  const [tensors, metadata] = [given.map(asStored), withNotes(given, notes)];
  for (const [at, tensor] of tensors.entries()) job.total -= byteSize(given[at]) - byteSize(tensor);
  if (tensors.some(({ name }) => name === metadataKey))
    throw invalid(`safetensors keeps the name "${metadataKey}" for itself`);
  const inFile = [...codes.keys()].flatMap((dtype) => tensors.filter((x) => x.dtype === dtype));
  const ranges = new Map<NumbersToSave, number[]>();
  let end = 0;
  for (const tensor of inFile) {
    ranges.set(tensor, [end, end + byteSize(tensor)]);
    end += byteSize(tensor);
  }
  const fields = tensors.map((x) => [
    x.name,
    { dtype: codes.get(x.dtype), shape: x.shape, data_offsets: ranges.get(x) },
  ]);
  const json = Buffer.from(
    JSON.stringify({ [metadataKey]: metadata, ...Object.fromEntries(fields) }),
  );
  const header = Buffer.alloc(8 + 8 * Math.ceil(json.length / 8), " ");
  requireAtMost(header.length - 8, mostIndexBytes, "bytes of header");
  header.writeBigUInt64LE(BigInt(header.length - 8));
  header.set(json, 8);
  await write(header);
  for (const tensor of inFile) await writeNumbers(tensor, write, job);
}
