/** NumPy's `.npy`: a Python dict literal, then the elements. Pickles are never opened. */

import { bytesOf, type DType, type DTypeKind, dtypeOfSize, kindOf } from "../../core/dtype.ts";
import { elementCount, type Shape } from "../../core/shape.ts";
import type { KnownSpec } from "../../core/spec.ts";
import { damaged, parsing } from "../damage.ts";
import type { OpenFile } from "../files/file.ts";
import { claimedShape, requireAtMost, type StoredTensor } from "./checkpoint.ts";
import { fillRun, type Source, sourceAt, stridesOf } from "./filling.ts";

export const npyMagic = Buffer.from("\x93NUMPY", "latin1");

/** What `numpy.savez` calls its first array that has no name. */
export const unnamed = "arr_0";

const longestHeader = 1 << 20;

const letters: Readonly<Record<DTypeKind, string>> = {
  bool: "b",
  signed: "i",
  unsigned: "u",
  float: "f",
  complex: "c",
};

/** An array's bytes, in a file of their own or in an archive. */
export interface Member {
  readonly name: string;
  readonly uri: string;
  readonly size: number;
  /** `use` reads from the start. If it shows all the bytes to `witness`, they are checked. */
  read<T>(use: (source: Source, witness?: (bytes: Uint8Array) => void) => Promise<T>): Promise<T>;
}

interface Header {
  readonly bytes: Buffer;
  readonly dtype: string;
  readonly shape: Shape;
  readonly letter: string;
  readonly itemBytes: number;
  readonly isBigEndian: boolean;
  readonly isFortran: boolean;
}

function parseType(descr: string | undefined) {
  const [, order, letter = "", digits] =
    /^([<>|=]?)([a-zA-Z])(\d*)(\[\w+\])?$/.exec(descr ?? "") ?? [];
  if (descr !== undefined && !letter) throw damaged("its dtype is malformed");
  const itemBytes = Number(digits) * (letter === "U" ? 4 : 1);
  const kind = (Object.keys(letters) as DTypeKind[]).find((each) => letters[each] === letter);
  const others: Record<string, string> = { S: "string", U: "string", O: "object" };
  const dtype = (kind && dtypeOfSize(kind, itemBytes)) ?? others[letter] ?? descr ?? "structured";
  return { dtype: dtype.slice(0, 32), letter, itemBytes, isBigEndian: order === ">" };
}

async function readHeader(source: Source, size: number): Promise<Header> {
  const start = Buffer.alloc(12);
  if (size < start.length) throw damaged(`it ends after ${size} bytes, within its header`);
  await source(start);
  const version = start[6];
  if (!start.subarray(0, 6).equals(npyMagic) || version < 1 || version > 3)
    throw damaged("it does not start as a .npy file does");
  const [from, length] = version === 1 ? [10, start.readUInt16LE(8)] : [12, start.readUInt32LE(8)];
  if (length < 2 || from + length > Math.min(size, longestHeader))
    throw damaged(`its header claims ${length} bytes, of ${size} in all`);
  const bytes = Buffer.concat([start], from + length);
  await source(bytes.subarray(start.length));
  const text = bytes.toString("latin1", from);
  const descr = /['"]descr['"]\s*:\s*(?:['"]([^'"]*)['"]|\[)/.exec(text);
  const order = /['"]fortran_order['"]\s*:\s*(True|False)/.exec(text);
  const sizes = /['"]shape['"]\s*:\s*\(([^()]*)\)/.exec(text)?.[1].trim();
  if (!descr || !order || sizes === undefined) throw damaged("its header is malformed");
  const parts = sizes === "" ? [] : sizes.replace(/,$/, "").split(",");
  // Python 2 wrote an L after a long integer.
  const shape = claimedShape(parts.map((part) => Number(/^(\d+)L?$/.exec(part.trim())?.[1])));
  return { bytes, shape, isFortran: order[1] === "True", ...parseType(descr[1]) };
}

const fortranStrides = (shape: Shape): number[] => stridesOf(shape.toReversed()).reverse();

/** Items are padded with zeros. Unicode ones come out as UTF-8. */
function stringsIn(bytes: Buffer, { shape, letter, itemBytes, isBigEndian, isFortran }: Header) {
  if (letter === "U" && isBigEndian) bytes.swap32();
  const [dense, stored] = [stridesOf(shape), isFortran ? fortranStrides(shape) : stridesOf(shape)];
  return Array.from({ length: elementCount(shape) }, (_, at) => {
    const place = shape.reduce(
      (sum, size, axis) => sum + (Math.floor(at / dense[axis]) % size) * stored[axis],
      0,
    );
    let item = bytes.subarray(place * itemBytes, (place + 1) * itemBytes);
    if (letter === "U") {
      const points = Array.from({ length: itemBytes / 4 }, (_, k) => item.readUInt32LE(4 * k));
      item = Buffer.from(
        parsing("a string", () => points.map((x) => String.fromCodePoint(x)).join("")),
      );
    }
    return item.subarray(0, item.findLastIndex((byte) => byte !== 0) + 1);
  });
}

export async function readArray({ name, uri, size, read }: Member): Promise<StoredTensor> {
  const header = await read((source) => readHeader(source, size));
  const { dtype, shape, letter, itemBytes, isBigEndian, isFortran } = header;
  const [needed, present] = [elementCount(shape) * itemBytes, size - header.bytes.length];
  if (dtype !== "object" && letter && needed !== present)
    throw damaged(`its shape and dtype need ${needed} bytes, but there are ${present}`);
  const readData: Member["read"] = (use) =>
    read(async (source, witness) => {
      const skipped = Buffer.alloc(header.bytes.length);
      await source(skipped);
      witness?.(skipped);
      return use(source, witness);
    });
  const layout = isFortran
    ? { shape: shape.toReversed(), strides: stridesOf(shape).reverse() }
    : { shape };
  return {
    name,
    dtype,
    shape,
    uri,
    fill: (memory, job) =>
      readData((source, witness) =>
        fillRun(source, { dtype: dtype as DType, ...layout, isBigEndian, witness }, memory, job),
      ),
    strings: (mostBytes) =>
      readData(async (source, witness) => {
        requireAtMost(needed + 16 * elementCount(shape), mostBytes, "bytes of strings");
        const bytes = Buffer.alloc(needed);
        await source(bytes);
        witness?.(bytes);
        return stringsIn(bytes, header);
      }),
  };
}

export const readNpy = (file: OpenFile): Promise<StoredTensor> =>
  readArray({
    name: unnamed,
    uri: file.uri,
    size: file.size,
    read: (use) => use(sourceAt(file, 0)),
  });

/** Padded so that the elements start at a multiple of 64, as NumPy's are. */
export function npyHeader({ dtype, shape }: KnownSpec): Buffer {
  const descr = `${bytesOf(dtype) === 1 ? "|" : "<"}${letters[kindOf(dtype)]}${bytesOf(dtype)}`;
  const sizes = shape.length === 1 ? `${shape[0]},` : shape.join(", ");
  const text = `{'descr': '${descr}', 'fortran_order': False, 'shape': (${sizes}), }`;
  const header = Buffer.alloc(64 * Math.ceil((text.length + 11) / 64), " ");
  header.set([...npyMagic, 1, 0]);
  header.writeUInt16LE(header.length - 10, 8);
  header.write(text, 10);
  header.write("\n", header.length - 1);
  return header;
}
