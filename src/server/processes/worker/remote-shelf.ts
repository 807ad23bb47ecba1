/** A worker cannot open other tenants' files, so the front reads it the functions that they share. */

import { OpenFile } from "../../../storage/files/file.ts";
import type { Shelf } from "../../serving/shared.ts";
import type { Link } from "../link.ts";
import type { FrontCalls, WorkerCalls } from "../messages.ts";

/** The front has other things to do between them. */
const chunkBytes = 1 << 20;

export const remoteShelf = (front: Link<WorkerCalls, FrontCalls>): Shelf => ({
  find: (name, version) => front.call("findShared", name, version),
  async open(name, version) {
    const { id, uri, size, signature } = await front.call("openShared", name, version);
    const read = async (offset: number, into: Uint8Array) => {
      for (let at = 0; at < into.length; at += chunkBytes) {
        const length = Math.min(chunkBytes, into.length - at);
        into.set(await front.call("readShared", id, offset + at, length), at);
      }
    };
    const close = () => front.call("closeShared", id);
    return new OpenFile(uri, { size, signature, read, close }, undefined);
  },
});
