/** Requests to a server, with msgpack bodies, typed errors and retries. */

// These entry points leave out msgpackr's optional native addon.
import { Packr } from "msgpackr/pack";
import { fromWire, invalid, TensorwireError, type WireError } from "./errors.ts";

export type Bytes = Uint8Array<ArrayBuffer>;

const msgpackType = "application/msgpack";
const bytesType = "application/octet-stream";
const retryDelaysMs = [0, 100, 400];

const packr = new Packr({ useRecords: false, variableMapSize: true, mapsAsObjects: true });

export const pack = (value: unknown): Bytes => packr.pack(value);

interface RequestOptions {
  readonly body?: Bytes;
  /** The body is a tensor's bytes. */
  readonly raw?: boolean;
  readonly signal?: AbortSignal;
}

export class Transport {
  roundTrips = 0;
  private readonly url: string;
  private readonly headers: Record<string, string> = { accept: msgpackType };

  constructor(url: string, token = "") {
    this.url = (url.includes("://") ? url : `http://${url}`).trim().replace(/\/+$/, "");
    if (/[^ -~]/.test(token.trim())) throw invalid("connect: the token must be printable ASCII");
    if (token) this.headers.authorization = `Bearer ${token.trim()}`;
  }

  /** Gives the decoded reply, or a tensor's bytes. The request must be safe to repeat. */
  async request<T>(method: string, path: string, options: RequestOptions = {}): Promise<T> {
    for (let attempt = 0; ; attempt++) {
      try {
        return (await this.exchange(method, path, options)) as T;
      } catch (error) {
        options.signal?.throwIfAborted();
        if (error instanceof TensorwireError) throw error;
        if (attempt === retryDelaysMs.length) throw this.unreachable(error as Error);
        await new Promise((resume) => setTimeout(resume, retryDelaysMs[attempt]));
      }
    }
  }

  private async exchange(method: string, path: string, options: RequestOptions): Promise<unknown> {
    const { body, raw, signal } = options;
    const headers = { ...this.headers };
    if (body) headers["content-type"] = raw ? bytesType : msgpackType;
    this.roundTrips++;
    const response = await fetch(this.url + path, { method, headers, body, signal });
    const content = new Uint8Array(await response.arrayBuffer());
    const type = response.headers.get("content-type") ?? "";
    if (response.ok && method === "GET" && type.startsWith(bytesType)) return content;
    // A proxy's 502 is as good as a lost connection, so this is retried too.
    if (!type.startsWith(msgpackType))
      throw new Error(`something else answered there, with HTTP status ${response.status}`);
    const reply: { error: WireError } = packr.unpack(content);
    if (response.ok) return reply;
    if (reply.error.code !== "UNAUTHENTICATED") throw fromWire(reply.error);
    const problem = headers.authorization ? "refused the token" : "needs a token";
    throw new TensorwireError(
      reply.error.code,
      `the server at ${this.url} ${problem}; pass the one it was started with, as in connect(url, { token })`,
    );
  }

  private unreachable({ message, cause }: Error): TensorwireError {
    const why = (cause instanceof Error && cause.message) || message;
    return new TensorwireError(
      "UNAVAILABLE",
      `cannot reach a tensorwire server at ${this.url} (${why}); start one with \`tensorwire serve\`, or give connect the right address`,
    );
  }
}
