/** NumPy's `.npz`: a zip archive with a `.npy` file for each array. */

import { type PassThrough, pipeline, Readable } from "node:stream";
import { createInflateRaw } from "node:zlib";
import { crc32 } from "@node-rs/crc32";
import yauzl from "yauzl";
import yazl from "yazl";
import { byteSize } from "../../core/spec.ts";
import { invalid, StatusError } from "../../core/status.ts";
import { damaged } from "../damage.ts";
import type { OpenFile } from "../files/file.ts";
import type { Write } from "../files/volume.ts";
import {
  blaming,
  mostTensors,
  type NumbersToSave,
  quoteName,
  requireAtMost,
  requireWithin,
  type StoredTensor,
  unreadable,
} from "./checkpoint.ts";
import { type Source, sourceAt } from "./filling.ts";
import { chunksIn, type Job } from "./job.ts";
import { type Member, npyHeader, readArray } from "./npy.ts";

export const zipMagic = Buffer.from("PK");

const [stored, deflated] = [0, 8];
/** The most that deflate can shrink anything by. */
const greatestRatio = 1032;
const directoryEntryMagic = Buffer.from("PK\x01\x02");
/** The archive writer sums in JavaScript, so its turns must be short. */
const writtenBytes = 1 << 20;

const malformed =
  (subject: string) =>
  (error: unknown): never => {
    if (error instanceof StatusError) throw error;
    throw damaged(`${subject} is cut short or corrupt (${(error as Error).message})`);
  };

class ZipBytes extends yauzl.RandomAccessReader {
  constructor(private readonly file: OpenFile) {
    super();
  }

  override read(
    into: Buffer,
    offset: number,
    length: number,
    position: number,
    done: (error: Error | null, count?: number) => void,
  ): void {
    this.file
      .readInto(position, into.subarray(offset, offset + length))
      .then(() => done(null, length), done);
  }
}

async function inflating<T>(
  file: OpenFile,
  start: number,
  length: number,
  use: (source: Source) => Promise<T>,
): Promise<T> {
  // Listing needs only the first few bytes, so reads start small.
  async function* packed(): AsyncGenerator<Buffer> {
    for (let at = 0, most = 4096; at < length; at += most, most = Math.min(4 * most, 1 << 20))
      yield file.read(start + at, Math.min(most, length - at));
  }
  const inflater = createInflateRaw({ chunkSize: 256 << 10 });
  pipeline(Readable.from(packed(), { highWaterMark: 1 }), inflater, () => {});
  const chunks: AsyncIterator<Buffer> = inflater[Symbol.asyncIterator]();
  let rest: Buffer = Buffer.alloc(0);
  const fill = async (into: Uint8Array) => {
    for (let filled = 0; filled < into.length; ) {
      if (rest.length === 0) rest = (await chunks.next().catch(malformed("its data"))).value;
      if (!rest) throw damaged("its compressed data ends early");
      const count = rest.copy(into, filled);
      [filled, rest] = [filled + count, rest.subarray(count)];
    }
  };
  let turn = Promise.resolve();
  return use((into) => (turn = turn.then(() => fill(into)))).finally(() => inflater.destroy());
}

function memberOf(file: OpenFile, name: string, entry: yauzl.Entry, start: number): Member {
  const { compressionMethod: method, compressedSize, uncompressedSize: size } = entry;
  if (entry.isEncrypted() || (method !== stored && method !== deflated))
    throw new StatusError("UNIMPLEMENTED", "it is encrypted, or compressed other than by deflate");
  requireWithin(file.size, start, compressedSize);
  if (method === stored ? size !== compressedSize : size > greatestRatio * compressedSize)
    throw damaged(`it claims that ${compressedSize} bytes hold ${size}`);
  return {
    name,
    uri: file.uri,
    size,
    async read(use) {
      let [crc, seen] = [0, 0];
      const witness = (bytes: Uint8Array) => {
        [crc, seen] = [crc32(bytes, crc), seen + bytes.length];
      };
      const result = await (method === stored
        ? use(sourceAt(file, start), witness)
        : inflating(file, start, compressedSize, (source) => use(source, witness)));
      if (seen === size && crc !== entry.crc32) throw damaged("its checksum does not match");
      return result;
    },
  };
}

export async function readNpz(file: OpenFile, job: Job): Promise<StoredTensor[]> {
  const options = { autoClose: false, decodeStrings: false, validateEntrySizes: false };
  const tensors: StoredTensor[] = [];
  const readAll = async () => {
    const zip = await yauzl.fromRandomAccessReaderPromise(new ZipBytes(file), file.size, options);
    requireAtMost(zip.entryCount, mostTensors, "tensors");
    for await (const entry of zip.eachEntry()) {
      const { generalPurposeBitFlag: flags, fileNameRaw, extraFields } = entry;
      const path = yauzl.getFileNameLowLevel(flags, fileNameRaw, extraFields, true);
      if (/(^|\/)data\.pkl$/.test(path))
        throw invalid("it is a PyTorch pickle, which could run code; save it as safetensors");
      const local = await zip.readLocalFileHeaderPromise(entry, { minimal: false });
      if (!local.fileName.equals(fileNameRaw))
        throw damaged(`the archive has two names for ${quoteName(path)}`);
      // Folders, and what the Finder adds to an archive that it makes.
      if (/\/$|^__MACOSX\/|(^|\/)\.DS_Store$/.test(path)) continue;
      const name = path.replace(/\.npy$/, "");
      const read = async () => readArray(memberOf(file, name, entry, local.fileDataStart));
      const tensor = read().catch(blaming(file.uri, name));
      tensors.push(await tensor.catch((error) => unreadable(name, file.uri, error)));
      await job.step();
    }
    if ((await file.read(Number(zip.readEntryCursor), 4)).equals(directoryEntryMagic))
      throw damaged("the archive has more entries than it counts");
  };
  await readAll().catch(malformed("the archive"));
  return tensors;
}

export async function writeNpz(tensors: readonly NumbersToSave[], write: Write, job: Job) {
  const odd = tensors.find(({ name }) => /^\/|^__MACOSX\/|^[a-z]:|[\\\0]|(^|\/)\.\.\//i.test(name));
  if (odd) throw invalid(`tensor ${quoteName(odd.name)}: a zip archive cannot have that name`);
  async function* bytesOf(tensor: NumbersToSave): AsyncGenerator<Buffer> {
    yield npyHeader(tensor);
    for (const [offset, length] of chunksIn(byteSize(tensor), writtenBytes)) {
      // Streams may run on after a failed save, so they get copies, made while the tensor lives.
      await job.step(length);
      job.requireRunning();
      const bytes = await tensor.read(offset, length);
      job.requireRunning();
      yield Buffer.from(bytes);
    }
  }
  const zip = new yazl.ZipFile();
  const output = zip.outputStream as PassThrough;
  const fail = (error: Error) => output.destroy(error);
  zip.on("error", fail);
  // With a fixed date, the same tensors give the same file.
  const options = { compress: false, mtime: new Date(1980, 0, 1), forceDosTimestamp: true };
  for (const tensor of tensors) {
    const size = npyHeader(tensor).length + byteSize(tensor);
    zip.addReadStreamLazy(`${tensor.name}.npy`, { ...options, size }, (give) =>
      give(null, Readable.from(bytesOf(tensor), { objectMode: false }).on("error", fail)),
    );
  }
  zip.end();
  for await (const chunk of output) await write(chunk);
}
