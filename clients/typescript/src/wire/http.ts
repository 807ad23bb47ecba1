/** A session on a server: requests with msgpack bodies, typed errors and retries. */

import { Decoder, Encoder } from "@msgpack/msgpack";
import { fromWire, invalid, TensorwireError, type WireError } from "../errors.ts";
import type { Batch, Bytes, Link, Result, Upload } from "./link.ts";

const protocols = [1];
const msgpackType = "application/msgpack";
const bytesType = "application/octet-stream";
const [firstPauseMs, longestPauseMs] = [2, 1000];
/** A wrong address should fail sooner than a session that has work to lose. */
const retryBrieflyFor = 1;
/** A connection that lasted this long was cut for its silence, as Node's `fetch` does at 300 s. */
const longWaitMs = 20_000;
/** Two renewals in a row can then be lost. */
const renewalsPerLease = 3;
/** The server pauses the work of a client that it has not heard for 40 seconds. */
const longestRenewalMs = 10_000;
/** A server that has said it is restarting may take this long to save sessions and start again. */
const retryRestartFor = 300;

const encoder = new Encoder({ useBigInt64: true, ignoreUndefined: true });
const decoder = new Decoder({ useBigInt64: true });

interface RequestOptions {
  readonly body?: Bytes;
  /** The body is a tensor's bytes. */
  readonly raw?: boolean;
  readonly signal?: AbortSignal;
  readonly brief?: boolean;
}

function pause(ms: number, signal: AbortSignal | undefined): Promise<void> {
  return new Promise((resume) => {
    const end = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", end);
      resume();
    };
    const timer = setTimeout(end, ms);
    signal?.addEventListener("abort", end);
  });
}

function baseUrl(given: string | URL): string {
  const text = `${given}`.trim();
  const url = text.includes("://") ? text : `http://${text}`;
  // `fetch` refuses such an address, in a message that repeats the password.
  if (/:\/\/[^/]*@/.test(url))
    throw invalid("connect: the address cannot hold a user or a password; pass { token }");
  if (URL.canParse(url) && /^https?:/i.test(url)) return url.replace(/\/+$/, "");
  throw invalid(`connect: needs an address such as http://127.0.0.1:7420, got "${given}"`);
}

export class HttpLink implements Link {
  roundTrips = 0;
  preparedSlots = 0;
  private path = "";
  private isTask = false;
  private renewing?: ReturnType<typeof setInterval>;
  private readonly url: string;
  // Private to the language, so that printing a session does not show the token.
  readonly #headers: Record<string, string> = { accept: msgpackType };

  constructor(
    url: string | URL,
    token = "",
    private readonly retryFor = 10,
  ) {
    if (!(retryFor >= 0)) throw invalid(`connect: retryFor must be seconds, got ${retryFor}`);
    this.url = baseUrl(url);
    if (/[^ -~]/.test(token.trim())) throw invalid("connect: the token must be printable ASCII");
    if (token.trim()) this.#headers.authorization = `Bearer ${token.trim()}`;
  }

  async open(settings: object, signal?: AbortSignal): Promise<void> {
    // The key makes a second attempt give the session of the first.
    const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
    const body = encoder.encode({ protocols, key, ...settings });
    type Opened = { session: string; prepared_slots: number; lease: number; tasks: number };
    const opened = await this.request<Opened>("POST", "/v1/sessions", {
      body,
      signal,
      brief: true,
    });
    this.path = `/v1/sessions/${opened.session}`;
    this.preparedSlots = opened.prepared_slots;
    this.isTask = opened.tasks > 1;
    const interval = Math.max((1000 * opened.lease) / renewalsPerLease, 50);
    this.renewing = setInterval(() => this.renew(), Math.min(interval, longestRenewalMs));
    // On Node, an idle session must not keep the program running.
    (this.renewing as { unref?(): void }).unref?.();
  }

  async run(batch: Batch, signal: AbortSignal): Promise<Result[]> {
    const body = encoder.encode(batch);
    type Reply = { results: Result[]; warnings?: string[] };
    const reply = await this.request<Reply>("POST", `${this.path}/batches`, { body, signal });
    for (const warning of reply.warnings ?? []) console.warn(`tensorwire: ${warning}`);
    return reply.results;
  }

  async upload({ id, dtype, shape, data, device }: Upload, signal: AbortSignal): Promise<void> {
    const place = device === undefined ? "" : `&device=${encodeURIComponent(device)}`;
    const path = `${this.path}/tensors/${id}?dtype=${dtype}&shape=${shape}${place}`;
    await this.request("PUT", path, { body: data, raw: true, signal }).catch((error) => {
      // Ids are never used twice, so the tensor is there from an attempt whose reply was lost.
      if (error.code !== "ALREADY_EXISTS") throw error;
    });
  }

  download(id: number, signal?: AbortSignal): Promise<Bytes> {
    return this.request("GET", `${this.path}/tensors/${id}`, { signal });
  }

  async cancel(sequence: number, signal: AbortSignal): Promise<void> {
    await this.request("POST", `${this.path}/cancel?sequence=${sequence}`, { signal });
  }

  post<T>(path: string, body: object, signal?: AbortSignal): Promise<T> {
    return this.request("POST", path, { body: encoder.encode(body), signal });
  }

  async close(signal?: AbortSignal): Promise<void> {
    clearInterval(this.renewing);
    // A session that cannot be reached is gone already, or ends with its lease.
    await this.request("DELETE", this.path, { signal, brief: true }).catch(() => {});
  }

  private renew(): void {
    const options = { brief: true, signal: AbortSignal.timeout(longWaitMs) };
    this.request("POST", `${this.path}/lease`, options, false).catch((error) => {
      if (error.reason === "session_lost") clearInterval(this.renewing);
    });
  }

  /** Gives the decoded reply, or a tensor's bytes. The request must be safe to repeat. */
  private async request<T>(
    method: string,
    path: string,
    options: RequestOptions,
    counts = true,
  ): Promise<T> {
    const { signal, brief } = options;
    let [pauseMs, failingSince, leastPatience] = [0, Number.NaN, 0];
    for (;;) {
      const start = performance.now();
      try {
        if (counts) this.roundTrips++;
        return (await this.exchange(method, path, options)) as T;
      } catch (thrown) {
        signal?.throwIfAborted();
        const isRefusal = thrown instanceof TensorwireError;
        const isRestart = isRefusal && thrown.reason === "restarting";
        if (isRefusal && !isRestart && thrown.reason !== "overloaded") throw thrown;
        if (isRestart && !brief && !this.isTask) leastPatience = retryRestartFor;
        const now = performance.now();
        if (Number.isNaN(failingSince) || now - start > longWaitMs)
          [pauseMs, failingSince] = [0, now];
        // The server's `Retry-After` is always as long as the longest pause.
        if (isRefusal) pauseMs = longestPauseMs;
        // When one task dies, mpiexec kills the rest, and nobody is left to say so.
        const hasEnded = this.isTask && Object((thrown as Error).cause).code === "ECONNREFUSED";
        const patience = Math.min(this.retryFor, brief || hasEnded ? retryBrieflyFor : Infinity);
        if (now - failingSince + pauseMs > 1000 * Math.max(patience, leastPatience))
          throw isRefusal ? thrown : this.unreachable(thrown as Error);
        await pause(pauseMs, signal);
        pauseMs = Math.min(Math.max(2 * pauseMs, firstPauseMs), longestPauseMs);
      }
    }
  }

  private async exchange(method: string, path: string, options: RequestOptions): Promise<unknown> {
    const { body, raw, signal } = options;
    const headers = { ...this.#headers };
    if (body) headers["content-type"] = raw ? bytesType : msgpackType;
    const response = await fetch(this.url + path, { method, headers, body, signal });
    const content = new Uint8Array(await response.arrayBuffer());
    const type = response.headers.get("content-type") ?? "";
    if (response.ok && method === "GET" && type.startsWith(bytesType)) return content;
    // A proxy's 502 is as good as a lost connection, so this is retried too.
    if (!type.startsWith(msgpackType))
      throw new Error(`something else answered there, with HTTP status ${response.status}`);
    const reply = decoder.decode(content) as { error: WireError };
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
    // A browser does not tell a page whether a server is down or has refused its origin.
    const origin = globalThis.location?.origin;
    const command = `tensorwire serve${origin ? ` --cors-origin ${origin}` : ""}`;
    return new TensorwireError(
      "UNAVAILABLE",
      `cannot reach a tensorwire server at ${this.url} (${why}); start one with \`${command}\`, or give connect the right address (https:// for TLS)`,
    );
  }
}
