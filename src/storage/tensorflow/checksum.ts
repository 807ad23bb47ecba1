/** TensorFlow's checksum: CRC-32C, masked so that data which holds checksums still sums well. */

import { crc32c } from "@node-rs/crc32";

/** `crc32c(bytes, sumSoFar)` continues a sum. */
export { crc32c };

export const masked = (crc: number): number => (((crc >>> 15) | (crc << 17)) + 0xa282ead8) >>> 0;

/** Of the parts, one after another. */
export const maskedCrc = (...parts: readonly Uint8Array[]): number =>
  masked(parts.reduce((crc, part) => crc32c(part, crc), 0));
