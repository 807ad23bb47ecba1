/** `https://`: read-only, by ranges. */

import type { IncomingMessage } from "node:http";
import { StatusError } from "../../core/status.ts";
import {
  type FileFacts,
  type FileReader,
  type FileSystem,
  folder,
  MissingOrForbidden,
  type Root,
} from "./file-system.ts";
import { changedWhileRead, errorOfStatus, fillFrom, rangeOf, retrying } from "./remote.ts";
import { discard, type Link, WebClient } from "./web-client.ts";

const signatureOf = ({ headers }: IncomingMessage): string =>
  headers.etag ?? headers["last-modified"] ?? "";

function requireSuccess({ statusCode: status = 0, headers }: IncomingMessage): void {
  if (status === 200 || status === 206) return;
  const advice = status === 401 ? "; the root's token_env= must give a token that it accepts" : "";
  throw errorOfStatus(status, `its server answered ${status}${advice}`, headers["retry-after"]);
}

function sizeOf({ statusCode, headers }: IncomingMessage): number {
  const isRange = statusCode === 206 || statusCode === 416;
  return Number(isRange ? headers["content-range"]?.split("/")[1] : headers["content-length"]);
}

export class HttpsFileSystem implements FileSystem {
  readonly isRemote = true;
  private readonly client: WebClient;

  constructor(root: Root) {
    this.client = new WebClient(root);
  }

  stat(path: string): Promise<FileFacts | null> {
    return retrying(async () => {
      const reply = await this.headersOf(path);
      if (!reply) return folder;
      const [status, size] = [reply.statusCode, sizeOf(reply)];
      if (status === 404 || status === 410) return null;
      if (status === 403)
        throw new MissingOrForbidden("its server answered 403: it is missing, or forbidden");
      // An empty file has no first byte.
      if (status !== 416 || size !== 0) requireSuccess(reply);
      if (!Number.isSafeInteger(size))
        throw new StatusError("FAILED_PRECONDITION", "its server does not give its size");
      return { kind: "file", size, signature: signatureOf(reply) };
    });
  }

  async open(path: string, { size, signature }: FileFacts): Promise<FileReader> {
    const link: Link = {};
    const attempt = async (offset: number, into: Uint8Array) => {
      const reply = await this.client.request(path, "GET", { range: rangeOf(offset, into) }, link);
      if (!reply) throw changedWhileRead();
      try {
        requireSuccess(reply);
        const sizeNow = sizeOf(reply);
        if (signatureOf(reply) !== signature || (sizeNow >= 0 && sizeNow !== size))
          throw changedWhileRead();
        const isRange = reply.headers["content-range"]?.startsWith(`bytes ${offset}-`);
        if (!isRange && into.length < size)
          throw new StatusError("FAILED_PRECONDITION", "its server does not serve ranges");
        await fillFrom(reply, into);
      } finally {
        discard(reply);
      }
    };
    const read = (offset: number, into: Uint8Array) => retrying(() => attempt(offset, into));
    return { size, signature, read, close: async () => {} };
  }

  /** A download link is often signed for GET alone, so that is asked where HEAD does not tell. */
  private async headersOf(path: string): Promise<IncomingMessage | null> {
    const head = (await this.client.request(path, "HEAD"))?.resume();
    if (!head) return null;
    const { statusCode: status = 0 } = head;
    if (status === 200 ? sizeOf(head) >= 0 : ![403, 405, 501].includes(status)) return head;
    const reply = await this.client.request(path, "GET", { range: "bytes=0-0" });
    if (reply) discard(reply);
    return reply;
  }
}
