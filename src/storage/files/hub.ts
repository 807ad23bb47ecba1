/** `hf://owner/name@revision/file`: the models on the Hugging Face Hub, read-only. */

import { join, posix } from "node:path";
import { downloadFile, fileDownloadInfo, HubApiError, listFiles } from "@huggingface/hub";
import { invalid, quote, StatusError } from "../../core/status.ts";
import {
  type FileFacts,
  type FileReader,
  type FileSystem,
  folder,
  MissingOrForbidden,
  type Root,
} from "./file-system.ts";
import { cacheLimitOf, HubCache } from "./hub-cache.ts";
import { changedWhileRead, errorOfStatus, retrying, silenceMs, Transient } from "./remote.ts";
import { joinPaths } from "./uri.ts";

interface Place {
  readonly repo: string;
  readonly revision: string;
  readonly path: string;
}

/** Each goes into a URL, where other characters could lead out of the root. */
const [namePattern, revisionPattern] = [/^\w[\w.-]*$/, /^\w[\w./+-]*$/];

/** Null above a repository. */
function placeOf(path: string): Place | null {
  const [owner, name, ...rest] = path.split("/");
  if (name === undefined) return null;
  const written = rest[0]?.startsWith("@") ? rest.shift()?.slice(1) : undefined;
  const revision = written?.replace(/%2F/gi, "/") ?? "main";
  const repo = `${owner}/${name}`;
  if (!namePattern.test(owner) || !namePattern.test(name))
    throw invalid(`${quote(repo)} cannot name a repository`);
  if (!revisionPattern.test(revision) || revision.includes(".."))
    throw invalid(`${quote(revision)} cannot name a revision`);
  return { repo, revision, path: rest.join("/") };
}

const statusOf = (error: unknown): number => (error instanceof HubApiError ? error.statusCode : 0);

function translated(error: unknown): never {
  const status = statusOf(error);
  if (error instanceof StatusError) throw error;
  if (status === 401 || status === 403)
    throw new MissingOrForbidden(
      `the Hub answered ${status}: it is missing, or it is private or gated and the server's HF_TOKEN does not open it`,
    );
  if (status) throw errorOfStatus(status, `the Hub answered ${status}`);
  throw new Transient(`the Hub cannot be reached: ${(error as Error).message ?? error}`);
}

/** The library asks for a file's first byte, and some mirrors give its ETag only to a HEAD. */
const probing: typeof fetch = async (url, given) => {
  const options = { ...given, signal: AbortSignal.timeout(silenceMs) };
  const reply = await fetch(url, options);
  if (!reply.ok) return reply;
  await reply.body?.cancel();
  const headers = new Headers(reply.headers);
  if (!headers.has("etag") && !headers.has("x-linked-etag")) {
    const whole = new Headers(options.headers);
    whole.delete("range");
    const head = await fetch(url, { ...options, method: "HEAD", headers: whole });
    headers.set("etag", head.headers.get("etag") ?? "");
  }
  return new Response(null, { headers });
};

export class HubFileSystem implements FileSystem {
  private readonly hub = {
    hubUrl: process.env.HF_ENDPOINT?.trim().replace(/\/+$/, "") || undefined,
    accessToken: process.env.HF_TOKEN?.trim() || undefined,
  };
  private readonly cache: HubCache;

  constructor(
    private readonly root: Root,
    cacheDirectory: string,
  ) {
    if (!/^hf_[!-~]+$/.test(this.hub.accessToken ?? "hf_none"))
      throw invalid("the server's HF_TOKEN must start with hf_");
    this.cache = new HubCache(join(cacheDirectory, "hub"), cacheLimitOf(root));
  }

  /** While the Hub cannot be reached, its last answer stands. */
  async stat(path: string): Promise<FileFacts | null> {
    const place = this.placeOf(path);
    if (!place?.path) return folder;
    const key = this.keyOf(place, `at ${place.revision}`);
    const last = await this.cache.recall(key);
    try {
      const facts = await (last ? this.ask(place) : retrying(() => this.ask(place)));
      await this.cache.note(key, JSON.stringify(facts)).catch(() => {});
      return facts;
    } catch (error) {
      if (last && error instanceof Transient) return JSON.parse(last);
      throw error;
    }
  }

  async open(path: string, facts: FileFacts): Promise<FileReader> {
    const place = this.placeOf(path) as Place;
    const key = this.keyOf(place, `with ${facts.signature}`);
    const reader = await retrying(() =>
      this.cache.open(key, facts.size, () => this.download(place, facts)),
    );
    return { ...reader, signature: facts.signature };
  }

  async list(path: string): Promise<string[]> {
    const place = this.placeOf(path);
    if (!place) throw new StatusError("UNIMPLEMENTED", "only a repository can be listed");
    return retrying(() => this.namesIn(place).catch(translated));
  }

  private placeOf(path: string): Place | null {
    return placeOf(joinPaths(this.root.path, path));
  }

  private keyOf({ repo, path }: Place, version: string): string {
    return JSON.stringify([this.hub.hubUrl, repo, path, version]);
  }

  private async namesIn(place: Place): Promise<string[]> {
    const path = place.path.split("/").map(encodeURIComponent).join("/");
    const names = [];
    for await (const entry of listFiles({ ...this.hub, ...place, path }))
      names.push(posix.basename(entry.path));
    return names;
  }

  private async ask(place: Place): Promise<FileFacts | null> {
    try {
      const info = await fileDownloadInfo({ ...this.hub, ...place, fetch: probing });
      if (info) return { kind: "file", size: info.size, signature: info.etag };
    } catch (error) {
      // An empty file has no first byte.
      if (statusOf(error) === 416) return { kind: "file", size: 0, signature: "empty" };
      if (statusOf(error) !== 404) translated(error);
    }
    // A mirror may serve files and no listings.
    return (await this.namesIn(place).catch(() => [])).length > 0 ? folder : null;
  }

  private async *download(place: Place, { size, signature }: FileFacts): AsyncIterable<Uint8Array> {
    if (size === 0) return;
    const asked = { ...this.hub, ...place };
    let length = 0;
    try {
      const downloadInfo = await fileDownloadInfo({ ...asked, fetch: probing });
      if (!downloadInfo) throw changedWhileRead();
      const blob = (await downloadFile({ ...asked, downloadInfo, xet: false })) as Blob;
      for await (const chunk of blob.stream()) {
        length += chunk.length;
        if (length > size) throw changedWhileRead();
        yield chunk;
      }
    } catch (error) {
      translated(error);
    }
    // A branch may have moved since it was asked.
    if ((await this.ask(place))?.signature !== signature) throw changedWhileRead();
    if (length < size) throw new Transient("the Hub sent only a part of it");
  }
}
