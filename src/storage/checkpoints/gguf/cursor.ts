/** Reads the values of a GGUF header in order. Nothing says how long it is, so it is fetched in pieces. */

import { damaged } from "../../damage.ts";
import type { OpenFile } from "../../files/file.ts";
import { mostIndexBytes, requireAtMost } from "../checkpoint.ts";
import type { Job } from "../job.ts";

const pieceBytes = 1 << 20;
const mostItems = 1 << 22;
const deepestList = 8;

export type MetadataValue = number | boolean | string | MetadataValue[];

/** By the format's number for the type. */
const numbers: Readonly<Record<number, [bytes: number, read: (from: Buffer) => number | boolean]>> =
  {
    0: [1, (from) => from.readUInt8()],
    1: [1, (from) => from.readInt8()],
    2: [2, (from) => from.readUInt16LE()],
    3: [2, (from) => from.readInt16LE()],
    4: [4, (from) => from.readUInt32LE()],
    5: [4, (from) => from.readInt32LE()],
    6: [4, (from) => from.readFloatLE()],
    7: [1, (from) => from[0] !== 0],
    10: [8, (from) => Number(from.readBigUInt64LE())],
    11: [8, (from) => Number(from.readBigInt64LE())],
    12: [8, (from) => from.readDoubleLE()],
  };
const [stringType, listType] = [8, 9];

export class Cursor {
  position = 0;
  private unread: Buffer = Buffer.of();
  private items = 0;

  constructor(
    private readonly file: OpenFile,
    private readonly job: Job,
  ) {}

  async bytes(length: number): Promise<Buffer> {
    const [{ position, file }, end] = [this, this.position + length];
    if (end > file.size) throw damaged(`the file ends at ${file.size}, within its header`);
    requireAtMost(end, mostIndexBytes, "bytes of header");
    if (length > this.unread.length)
      this.unread = await file.read(position, Math.min(length + pieceBytes, file.size - position));
    const taken = this.unread.subarray(0, length);
    [this.position, this.unread] = [end, this.unread.subarray(length)];
    return taken;
  }

  async uint32(): Promise<number> {
    return (await this.bytes(4)).readUInt32LE();
  }

  async uint64(): Promise<number> {
    return Number((await this.bytes(8)).readBigUInt64LE());
  }

  async string(): Promise<string> {
    return (await this.bytes(await this.uint64())).toString();
  }

  async value(type: number, depth = 0): Promise<MetadataValue> {
    if (++this.items % 4096 === 0) await this.job.step();
    if (type === stringType) return this.string();
    if (type in numbers) return numbers[type][1](await this.bytes(numbers[type][0]));
    if (type !== listType) throw damaged(`its metadata has the unknown type ${type}`);
    const [itemType, count] = [await this.uint32(), await this.uint64()];
    if (count > this.file.size) throw damaged(`its metadata claims a list of ${count} items`);
    requireAtMost(this.items + count, mostItems, "items of metadata");
    requireAtMost(depth + 1, deepestList, "nested lists");
    const list: MetadataValue[] = [];
    while (list.length < count) list.push(await this.value(itemType, depth + 1));
    return list;
  }
}
