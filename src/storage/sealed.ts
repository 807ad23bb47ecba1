/**
 * The frame of our own files. Each part is followed by its SHA-256.
 *
 *     four letters, the format's version and the header's length, as little-endian u32
 *     the header
 *     the bytes of each buffer
 */

import { createHash } from "node:crypto";
import { formatByteSize } from "../core/byte-size.ts";
import { StatusError } from "../core/status.ts";
import type { DeviceBuffer } from "../devices/device.ts";
import type { OpenFile } from "./files/file.ts";
import type { Write } from "./files/volume.ts";

export interface Format {
  readonly magic: string;
  readonly version: number;
  /** For errors: what the file is, and what its header holds. */
  readonly noun: string;
  readonly contents: string;
  readonly mostHeaderBytes: number;
}

const [preambleBytes, chunkBytes] = [12, 4 << 20];
export const digestBytes = 32;

const digestOf = (...parts: Uint8Array[]): Buffer =>
  parts.reduce((hash, part) => hash.update(part), createHash("sha256")).digest();

export const damaged = ({ uri }: OpenFile, problem: string): StatusError =>
  new StatusError("DATA_LOSS", `${uri}: ${problem}`);

export async function writeHead(write: Write, format: Format, header: Buffer): Promise<void> {
  if (header.length > format.mostHeaderBytes)
    throw new StatusError(
      "RESOURCE_EXHAUSTED",
      `${format.contents} can take at most ${formatByteSize(format.mostHeaderBytes)} to store`,
    );
  const preamble = Buffer.alloc(preambleBytes, format.magic);
  preamble.writeUInt32LE(format.version, 4);
  preamble.writeUInt32LE(header.length, 8);
  await write(Buffer.concat([preamble, header, digestOf(preamble, header)]));
}

export async function writeBuffer(
  write: Write,
  buffer: Pick<DeviceBuffer, "read">,
  size: number,
): Promise<void> {
  const hash = createHash("sha256");
  for (let offset = 0; offset < size; offset += chunkBytes) {
    const chunk = await buffer.read(offset, Math.min(chunkBytes, size - offset));
    hash.update(chunk);
    await write(chunk);
  }
  await write(hash.digest());
}

/** `end` is where the buffers begin. */
export async function readHead(
  file: OpenFile,
  format: Format,
): Promise<{ header: Buffer; version: number; end: number }> {
  const preamble = await file.read(0, Math.min(file.size, preambleBytes));
  if (preamble.length < preambleBytes || preamble.toString("latin1", 0, 4) !== format.magic)
    throw damaged(file, `it is not ${format.noun}`);
  const [version, length] = [preamble.readUInt32LE(4), preamble.readUInt32LE(8)];
  if (version > format.version) {
    const message = `${file.uri}: it has format ${version}, and this server reads up to ${format.version}; upgrade the server`;
    throw new StatusError("FAILED_PRECONDITION", message);
  }
  const end = preambleBytes + length + digestBytes;
  if (length > format.mostHeaderBytes || end > file.size)
    throw damaged(file, "its header is cut short");
  const rest = await file.read(preambleBytes, length + digestBytes);
  const header = rest.subarray(0, length);
  if (!digestOf(preamble, header).equals(rest.subarray(length)))
    throw damaged(file, "its header is corrupt");
  return { header, version, end };
}

/** Reads a file's buffers, one after another. */
export class BufferReader {
  private readonly chunk: Uint8Array;
  private count = 0;

  constructor(
    private readonly file: OpenFile,
    private start: number,
    private readonly noun: string,
  ) {
    this.chunk = new Uint8Array(Math.min(chunkBytes, file.size));
  }

  requireRoom(size: number): void {
    if (this.start + size + digestBytes > this.file.size)
      throw damaged(this.file, "it is cut short");
  }

  async next(into: Pick<DeviceBuffer, "write">, size: number): Promise<void> {
    const [{ file, start }, hash] = [this, createHash("sha256")];
    for (let offset = 0; offset < size; offset += chunkBytes) {
      const part = this.chunk.subarray(0, size - offset);
      await file.readInto(start + offset, part);
      hash.update(part);
      into.write(offset, part);
    }
    if (!hash.digest().equals(await file.read(start + size, digestBytes)))
      throw damaged(file, `its ${this.noun} ${this.count} is corrupt`);
    this.start += size + digestBytes;
    this.count++;
  }
}
