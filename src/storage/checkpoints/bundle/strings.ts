/** A bundle's string tensor: each length as a varint, a checksum of the lengths, then the bytes. */

import protobuf from "protobufjs";
import { damaged, parsing } from "../../damage.ts";
import { maskedCrc } from "../../tensorflow/checksum.ts";
import { readVarint, uint32s } from "./table.ts";

/** Both checksums take the lengths as 32-bit integers, and not as they are stored. */
export function packStrings(strings: readonly Uint8Array[]): { bytes: Buffer; crc: number } {
  const lengths = strings.map(({ length }) => length);
  const stored = lengths.reduce((writer, x) => writer.uint32(x), protobuf.Writer.create());
  const rest = Buffer.concat([uint32s([maskedCrc(uint32s(lengths))]), ...strings]);
  return { bytes: Buffer.concat([stored.finish(), rest]), crc: maskedCrc(uint32s(lengths), rest) };
}

export function unpackStrings(bytes: Buffer, count: number, crc: number): Uint8Array[] {
  const reader = protobuf.Reader.create(bytes);
  const lengths = parsing("a string's length", () =>
    Array.from({ length: count }, () => readVarint(reader)),
  );
  const rest = bytes.subarray(reader.pos);
  if (lengths.reduce((sum, length) => sum + length, 4) !== rest.length)
    throw damaged("its strings' lengths do not add up");
  if (maskedCrc(uint32s(lengths), rest) !== crc) throw damaged("its checksum does not match");
  let end = 4;
  return lengths.map((length) => {
    end += length;
    return rest.subarray(end - length, end);
  });
}
