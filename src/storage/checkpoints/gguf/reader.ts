/** A GGUF file, version 2 or 3: its metadata, a table of tensors, and their aligned data. */

import type { DType } from "../../../core/dtype.ts";
import { elementCount, formatShape, type Shape } from "../../../core/shape.ts";
import { byteSize } from "../../../core/spec.ts";
import { StatusError } from "../../../core/status.ts";
import { damaged } from "../../damage.ts";
import type { OpenFile } from "../../files/file.ts";
import {
  blamed,
  blaming,
  type Contents,
  claimedShape,
  mostTensors,
  quoteName,
  requireAtMost,
  requireWithin,
  type StoredTensor,
} from "../checkpoint.ts";
import { fillRun, sourceAt } from "../filling.ts";
import type { Job } from "../job.ts";
import { blockTypes } from "./blocks.ts";
import { Cursor, type MetadataValue } from "./cursor.ts";
import { fillFloats, fillQuantized } from "./filling.ts";

export const ggufMagic = Buffer.from("GGUF");

const [mostAxes, defaultAlignment] = [4, 32];

/** By GGML's number for the type. */
const plainTypes: Readonly<Partial<Record<number, DType>>> = {
  0: "float32",
  1: "float16",
  24: "int8",
  25: "int16",
  26: "int32",
  27: "int64",
  28: "float64",
  30: "bfloat16",
};

/** Each list counts up from its number. */
const otherTypes = new Map(
  Object.entries({
    2: "Q4_0 Q4_1",
    6: "Q5_0 Q5_1 Q8_0 Q8_1 Q2_K Q3_K Q4_K Q5_K Q6_K Q8_K",
    16: "IQ2_XXS IQ2_XS IQ3_XXS IQ1_S IQ4_NL IQ3_S IQ2_S IQ4_XS",
    29: "IQ1_M",
    34: "TQ1_0 TQ2_0",
    39: "MXFP4",
  }).flatMap(([first, names]) =>
    names.split(" ").map((name, at) => [Number(first) + at, name] as const),
  ),
);

interface Entry {
  readonly name: string;
  readonly shape: Shape;
  readonly type: number;
  readonly offset: number;
}

async function readEntry(cursor: Cursor, uri: string): Promise<Entry> {
  const name = await cursor.string();
  const rest = async () => {
    const [rank, sizes] = [await cursor.uint32(), [] as number[]];
    if (rank > mostAxes) throw damaged(`it claims ${rank} axes, and GGUF allows ${mostAxes}`);
    // The innermost axis comes first.
    while (sizes.length < rank) sizes.unshift(await cursor.uint64());
    return {
      name,
      shape: claimedShape(sizes),
      type: await cursor.uint32(),
      offset: await cursor.uint64(),
    };
  };
  return rest().catch(blaming(uri, name));
}

/** With the bytes that it takes, which are unknown, and so 0, for a type that is not supported. */
function storedTensor(
  file: OpenFile,
  start: number,
  { name, shape, type: code }: Entry,
): [StoredTensor, number] {
  const [dtype, known] = [plainTypes[code], { name, shape, uri: file.uri }];
  if (dtype) {
    const fill: StoredTensor["fill"] = (memory, job) =>
      fillRun(sourceAt(file, start), { dtype, shape }, memory, job);
    return [{ ...known, dtype, fill }, byteSize({ dtype, shape })];
  }
  const typeName = otherTypes.get(code) ?? `GGML type ${code}`;
  const type = blockTypes[typeName];
  if (!type) return [{ ...known, dtype: typeName, fill: () => Promise.resolve() }, 0];
  if ((shape.at(-1) ?? 1) % type.elements !== 0)
    throw damaged(
      `${typeName}'s blocks of ${type.elements} do not fit the shape ${formatShape(shape)}`,
    );
  const [blocks, isMatrix] = [
    { file, start, type, shape },
    shape.length === 2 && !shape.includes(0),
  ];
  const tensor: StoredTensor = {
    ...known,
    dtype: "float32",
    encoding: isMatrix ? { axis: 1, quantization: type.quantization } : undefined,
    fill: (memory, job) => (isMatrix ? fillQuantized : fillFloats)(blocks, memory, job),
  };
  return [tensor, (elementCount(shape) / type.elements) * type.bytes];
}

async function readPreamble(cursor: Cursor): Promise<[tensors: number, metadata: number]> {
  if (!(await cursor.bytes(4)).equals(ggufMagic))
    throw damaged("it does not begin as a GGUF file does");
  const version = await cursor.uint32();
  if (version !== 2 && version !== 3) {
    const kind = version % 2 ** 16 === 0 ? "is big-endian" : `has version ${version}`;
    throw new StatusError(
      "UNIMPLEMENTED",
      `it ${kind}, and only little-endian GGUF 2 and 3 are read`,
    );
  }
  const counts = [await cursor.uint64(), await cursor.uint64()] as [number, number];
  requireAtMost(counts[0], mostTensors, "tensors");
  requireAtMost(counts[1], mostTensors, "keys of metadata");
  return counts;
}

export async function readGguf(file: OpenFile, job: Job): Promise<Contents> {
  const cursor = new Cursor(file, job);
  const [tensorCount, keyCount] = await readPreamble(cursor);
  const [fields, entries] = [new Map<string, MetadataValue>(), [] as Entry[]];
  for (let at = 0; at < keyCount; at++)
    fields.set(await cursor.string(), await cursor.value(await cursor.uint32()));
  while (entries.length < tensorCount) {
    entries.push(await readEntry(cursor, file.uri));
    await job.step();
  }
  const alignment = fields.get("general.alignment") ?? defaultAlignment;
  if (typeof alignment !== "number" || !Number.isInteger(Math.log2(alignment)) || alignment < 1)
    throw damaged("its general.alignment is not a power of two");
  const base = alignment * Math.ceil(cursor.position / alignment);

  const tensors = new Map<Entry, StoredTensor>();
  let [end, previous] = [base, ""];
  for (const entry of entries.toSorted((a, b) => a.offset - b.offset))
    blamed(file.uri, entry.name, () => {
      const start = base + entry.offset;
      const [tensor, bytes] = storedTensor(file, start, entry);
      requireWithin(file.size, start, bytes);
      if (entry.offset % alignment !== 0)
        throw damaged(`its data is not aligned to ${alignment} bytes`);
      if (bytes > 0 && start < end) throw damaged(`it overlaps ${quoteName(previous)}`);
      if (bytes > 0) [end, previous] = [start + bytes, entry.name];
      tensors.set(entry, tensor);
    });
  const metadata = [...fields].map(([key, value]) => [
    key,
    typeof value === "string" ? value : JSON.stringify(value),
  ]);
  return {
    tensors: entries.map((entry) => tensors.get(entry) as StoredTensor),
    metadata: Object.fromEntries(metadata),
  };
}
