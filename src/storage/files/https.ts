/** `https://`: read-only, by ranges. A redirect is followed only inside the root. */

import { StatusError } from "../../core/status.ts";
import type { FileFacts, FileReader, FileSystem, Root } from "./file-system.ts";
import { changedWhileRead, errorOfStatus, fillFrom, rangeOf } from "./remote.ts";
import { parseAddress, pathWithin } from "./uri.ts";

const mostRedirects = 5;

const signatureOf = ({ headers }: Response): string =>
  headers.get("etag") ?? headers.get("last-modified") ?? "";

function unreachable(error: unknown): never {
  if (error instanceof StatusError) throw error;
  const { cause, message } = error as Error;
  throw new StatusError(
    "UNAVAILABLE",
    `its server cannot be reached: ${(cause as Error)?.message ?? message}`,
  );
}

export class HttpsFileSystem implements FileSystem {
  readonly isRemote = true;

  constructor(private readonly root: Root) {}

  async stat(path: string): Promise<FileFacts | null> {
    const reply = await this.request(path, "HEAD");
    if (reply.status === 404) return null;
    if (!reply.ok) throw errorOfStatus(reply.status, `its server answered ${reply.status}`);
    const size = Number(reply.headers.get("content-length") ?? Number.NaN);
    if (!Number.isSafeInteger(size))
      throw new StatusError("FAILED_PRECONDITION", "its server does not give its size");
    return { kind: "file", size, signature: signatureOf(reply) };
  }

  async open(path: string, { size, signature }: FileFacts): Promise<FileReader> {
    const read = async (offset: number, into: Uint8Array) => {
      const reply = await this.request(path, "GET", { range: rangeOf(offset, into) });
      try {
        if (!reply.ok || !reply.body)
          throw errorOfStatus(reply.status, `its server answered ${reply.status}`);
        if (signatureOf(reply) !== signature) throw changedWhileRead();
        const isRange = reply.headers.get("content-range")?.startsWith(`bytes ${offset}-`);
        if (!isRange && into.length < size)
          throw new StatusError("FAILED_PRECONDITION", "its server does not serve ranges");
        await fillFrom(reply.body, into).catch(unreachable);
      } finally {
        if (!reply.bodyUsed) await reply.body?.cancel();
      }
    };
    return { size, signature, read, close: async () => {} };
  }

  private async request(path: string, method: string, headers: object = {}): Promise<Response> {
    const { scheme, authority, path: base } = this.root;
    const parts = [base, path].filter(Boolean).join("/").split("/");
    let url = new URL(`${scheme}://${authority}/${parts.map(encodeURIComponent).join("/")}`);
    const { origin } = url;
    for (let hops = 0; hops <= mostRedirects; hops++) {
      // Ranges count in the bytes as stored.
      const all = { "accept-encoding": "identity", ...headers };
      const reply = await fetch(url, { method, headers: all, redirect: "manual" }).catch(
        unreachable,
      );
      const location = reply.status >= 300 && reply.status < 400 && reply.headers.get("location");
      if (!location) return reply;
      await reply.body?.cancel();
      if (!URL.canParse(location, url.href)) break;
      url = new URL(location, url);
      const { path: next } = parseAddress(`https://${authority}${url.pathname}`, this.root);
      if (
        url.origin !== origin ||
        pathWithin(this.root, { scheme, authority, path: next }) === null
      )
        throw new StatusError("PERMISSION_DENIED", "a redirect leads out of the storage root");
    }
    throw new StatusError("UNAVAILABLE", "its redirects lead nowhere");
  }
}
