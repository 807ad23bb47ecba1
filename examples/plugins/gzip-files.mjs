// A read-only URI scheme that shows each NAME.gz in a folder as NAME, unpacked:
//
//     tensorwire serve --plugin examples/plugins/gzip-files.mjs --storage gzip:///models
//
// It unpacks a whole file into memory, so it suits small ones.

import { readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { gunzip } from "node:zlib";

const maxOutputLength = 256 << 20;

/** @type {import("tensorwire/plugin").Plugin} */
export default function (host) {
  host.registerFileSystem("gzip", (root) => {
    const placeOf = (path) => join("/", root.path, `${path}.gz`);
    const unpack = async (path) =>
      promisify(gunzip)(await readFile(placeOf(path)), { maxOutputLength }).catch((error) => {
        throw Object.assign(error, { code: "DATA_LOSS" });
      });
    return {
      async stat(path) {
        const facts = await stat(placeOf(path)).catch(() => null);
        if (!facts?.isFile()) return null;
        return { kind: "file", size: (await unpack(path)).length, signature: `${facts.mtimeMs}` };
      },
      async open(path, { signature }) {
        const bytes = await unpack(path);
        return {
          size: bytes.length,
          signature,
          read: async (offset, into) => void bytes.copy(into, 0, offset),
          close: async () => {},
        };
      },
    };
  });
}
