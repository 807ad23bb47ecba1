/** LevelDB's sorted table, which is the form of a bundle's index. */

import protobuf from "protobufjs";
import { damaged, parsing } from "../../damage.ts";
import { maskedCrc } from "../../tensorflow/checksum.ts";
import { uncompress } from "../../tensorflow/snappy.ts";
import { mostIndexBytes, mostTensors, requireAtMost } from "../checkpoint.ts";
import type { Job } from "../job.ts";

export type Row = readonly [key: Buffer, value: Uint8Array];

const magic = Buffer.from("57fb808b247547db", "hex");
const footerBytes = 48;
/** A block's compression and checksum. */
const trailerBytes = 5;
const [plain, snappy] = [0, 1];
const fullBlockBytes = 256 << 10;
const rowsPerRestart = 16;
/** Keys share their prefixes and blocks may be compressed, so a small file could claim any size. */
const mostUnpackedBytes = 4 * mostIndexBytes;

export function varints(...numbers: readonly number[]): Uint8Array {
  return numbers.reduce((writer, x) => writer.uint64(x), protobuf.Writer.create()).finish();
}

export const readVarint = (reader: protobuf.Reader): number => Number(`${reader.uint64()}`);

export function uint32s(numbers: readonly number[]): Buffer {
  return Buffer.from(Uint32Array.from(numbers).buffer);
}

class TableReader {
  private unpacked = 0;

  constructor(private readonly bytes: Buffer) {}

  /** `handle` is at a block's offset and size. Gives the block's rows, and where it lies. */
  block(handle: protobuf.Reader): { rows: Iterable<Row>; start: number; end: number } {
    const [start, size] = parsing("a handle", () => [readVarint(handle), readVarint(handle)]);
    const { bytes } = this;
    const end = start + size;
    if (end + trailerBytes + footerBytes > bytes.length) throw damaged("a block lies past its end");
    if (maskedCrc(bytes.subarray(start, end + 1)) !== bytes.readUInt32LE(end + 1))
      throw damaged("a block's checksum does not match");
    if (bytes[end] !== plain && bytes[end] !== snappy)
      throw damaged("a block has an unknown compression");
    const packed = bytes.subarray(start, end);
    const block = bytes[end] === snappy ? uncompress(packed, mostIndexBytes) : packed;
    this.count(block.length);
    return { rows: this.rowsIn(block), start, end };
  }

  private *rowsIn(block: Buffer): Generator<Row> {
    const end =
      block.length < 4 ? -1 : block.length - 4 * (block.readUInt32LE(block.length - 4) + 1);
    if (end < 0) throw damaged("a block is malformed");
    const reader = protobuf.Reader.create(block.subarray(0, end));
    for (let key = Buffer.alloc(0); reader.pos < end; ) {
      const [shared, own, size] = parsing("a block", () => [0, 1, 2].map(() => reader.uint32()));
      const valueAt = reader.pos + own;
      if (shared > key.length || valueAt + size > end) throw damaged("a block is malformed");
      this.count(shared);
      key = Buffer.concat([key.subarray(0, shared), block.subarray(reader.pos, valueAt)]);
      reader.pos = valueAt + size;
      yield [key, block.subarray(valueAt, reader.pos)];
    }
  }

  private count(bytes: number): void {
    this.unpacked += bytes;
    requireAtMost(this.unpacked, mostUnpackedBytes, "bytes of unpacked index");
  }
}

export async function readTable(bytes: Buffer, job: Job): Promise<Row[]> {
  if (bytes.length < footerBytes || !bytes.subarray(-magic.length).equals(magic))
    throw damaged("it is cut short, or is not the index of a TensorFlow checkpoint");
  const footer = protobuf.Reader.create(bytes.subarray(-footerBytes, -magic.length));
  // The first handle is that of a block which bundles leave empty.
  parsing("its footer", () => [readVarint(footer), readVarint(footer)]);
  const table = new TableReader(bytes);
  const rows: Row[] = [];
  let reached = 0;
  for (const [, handle] of table.block(footer).rows) {
    const block = table.block(protobuf.Reader.create(handle));
    if (block.start < reached) throw damaged("its blocks overlap");
    reached = block.end + trailerBytes;
    for (const row of block.rows) {
      if (rows.length > 0 && row[0].compare(rows[rows.length - 1][0]) <= 0)
        throw damaged("its keys are out of order");
      requireAtMost(rows.push(row) - 1, mostTensors, "tensors");
    }
    await job.step();
  }
  return rows;
}

function blockOf(rows: readonly Row[], restartEvery: number): Buffer {
  const [parts, restarts]: [Uint8Array[], number[]] = [[], [0]];
  let size = 0;
  for (const [at, [key, value]] of rows.entries()) {
    let shared = 0;
    if (at % restartEvery > 0)
      while (shared < key.length && key[shared] === rows[at - 1][0][shared]) shared++;
    else if (at > 0) restarts.push(size);
    const lengths = varints(shared, key.length - shared, value.length);
    parts.push(lengths, key.subarray(shared), value);
    size += lengths.length + key.length - shared + value.length;
  }
  return Buffer.concat([...parts, uint32s([...restarts, restarts.length])]);
}

export function tableOf(unsorted: readonly Row[]): Buffer {
  const parts: Uint8Array[] = [];
  let size = 0;
  const add = (rows: readonly Row[], restartEvery: number): Uint8Array => {
    const [block, type] = [blockOf(rows, restartEvery), Uint8Array.of(plain)];
    const handle = varints(size, block.length);
    parts.push(block, type, uint32s([maskedCrc(block, type)]));
    size += block.length + trailerBytes;
    return handle;
  };
  const rows = unsorted.toSorted(([a], [b]) => a.compare(b));
  const index: Row[] = [];
  for (let [start, end, bytes] = [0, 0, 0]; end < rows.length; ) {
    const [key, value] = rows[end++];
    bytes += key.length + value.length;
    if (bytes < fullBlockBytes && end < rows.length) continue;
    index.push([key, add(rows.slice(start, end), rowsPerRestart)]);
    [start, bytes] = [end, 0];
  }
  const handles = Buffer.concat([add([], 1), add(index, 1)], footerBytes - magic.length);
  return Buffer.concat([...parts, handles, magic]);
}
