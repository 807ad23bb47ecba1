/** A model's tokenizer and chat template. They run in a process of the caller's tenant; see `process.ts`. */

import { type ChildProcess, fork } from "node:child_process";
import { LRUCache } from "lru-cache";
import { invalid } from "../../../core/status.ts";
import { unlessAborted } from "../../../core/waiting.ts";
import type { EagerContext } from "../../../runtime/eager-context.ts";
import type { TextOptions } from "../../../storage/functions/text-options.ts";
import type { Encoding, Jobs, Replies, Reply, Request } from "./process.ts";
import type { Settings } from "./settings.ts";

const longestJobMs = 10_000;
const mostHeapMegabytes = 1024;
const mostModels = 4;
const idleMs = 10 * 60 * 1000;

/** The jobs that come while the process is busy go to it together, since waking it costs more than a short text. */
const mostSent = 32;

interface Job extends Required<Omit<Request, "dropped">> {
  readonly signal: AbortSignal;
  /** It was among jobs that failed together, and so goes alone. */
  readonly isSuspect?: true;
  settle(reply: Reply): void;
}

class TextProcess {
  private child: ChildProcess | undefined;
  private timer: NodeJS.Timeout | undefined;
  private readonly waiting: Job[] = [];
  private sent: Job[] = [];
  private readonly dropped: number[] = [];
  private readonly models = new LRUCache<number, true>({
    max: mostModels,
    dispose: (_, model) => this.dropped.push(model),
  });

  add(job: Job): void {
    this.waiting.push(job);
    this.advance();
  }

  private advance(): void {
    if (this.sent.length > 0) return;
    while (this.sent.length < mostSent && this.waiting.length > 0 && !this.sent[0]?.isSuspect) {
      const next = this.waiting.shift() as Job;
      if (!next.signal.aborted) this.sent.push(next);
    }
    const isBusy = this.sent.length > 0;
    const child = isBusy ? (this.child ?? this.start()) : this.child;
    if (isBusy)
      child?.send(
        this.sent.map((job) => this.requestFor(job)),
        () => {},
      );
    // An idle one does not keep a program from ending.
    for (const handle of [child, child?.channel]) handle?.[isBusy ? "ref" : "unref"]();
    clearTimeout(this.timer);
    if (!isBusy) this.timer = setTimeout(() => this.stop(), idleMs).unref();
  }

  private requestFor({ model, options, job, args }: Job): Request {
    const isKnown = this.models.get(model);
    this.models.set(model, true);
    return {
      model,
      options: isKnown ? undefined : options,
      dropped: this.dropped.splice(0),
      job,
      args,
    };
  }

  private receive(replies: Replies): void {
    const jobs = this.sent;
    this.sent = [];
    if (typeof replies !== "string")
      for (const [at, { settle }] of jobs.entries()) settle(replies[at]);
    else {
      this.stop();
      if (jobs.length === 1) jobs[0].settle({ error: replies });
      else this.waiting.unshift(...jobs.map((job) => ({ ...job, isSuspect: true as const })));
    }
    this.advance();
  }

  private start(): ChildProcess {
    const child = fork(new URL("process.js", import.meta.url), [`${longestJobMs}`], {
      execArgv: [`--max-old-space-size=${mostHeapMegabytes}`],
      // It has no use for the server's tokens and keys.
      env: {},
      stdio: ["ignore", "ignore", "ignore", "ipc"],
      serialization: "advanced",
    });
    const receive = (replies: Replies) => this.child === child && this.receive(replies);
    child.on("message", receive);
    child.on("error", ({ message }) => receive(`its process failed: ${message}`));
    child.on("close", () =>
      receive(`its process ended, as it does past ${mostHeapMegabytes}M of memory`),
    );
    this.child = child;
    return child;
  }

  private stop(): void {
    this.child?.kill("SIGKILL");
    this.child = undefined;
    this.models.clear();
    this.dropped.length = 0;
  }
}

const processes = new Map<string, TextProcess>();
let modelsMade = 0;

export class Tokenizer {
  private readonly model = modelsMade++;
  private known: Settings | undefined;

  /** In JSON, and off the heap, since a tokenizer can have tens of megabytes. */
  readonly options: Buffer;

  constructor(options: TextOptions) {
    this.options = Buffer.from(JSON.stringify(options));
  }

  /** It fails if the files are not a tokenizer's. */
  async settings(context: EagerContext): Promise<Settings> {
    this.known ??= await this.run(context, "settings");
    return this.known;
  }

  encode(context: EagerContext, texts: readonly string[], most: number): Promise<Encoding[]> {
    return this.run(context, "encode", texts, most);
  }

  /** The prompt that asks for the next message. */
  chat(context: EagerContext, messages: readonly object[], most: number): Promise<Encoding> {
    return this.run(context, "chat", messages, most);
  }

  decode(context: EagerContext, lists: readonly (readonly number[])[]): Promise<string[]> {
    return this.run(context, "decode", lists);
  }

  private async run<Name extends keyof Jobs>(
    { signal, runContext: { caller } }: EagerContext,
    job: Name,
    ...args: Parameters<Jobs[Name]>
  ): Promise<ReturnType<Jobs[Name]>> {
    const host = processes.get(caller.tenant) ?? new TextProcess();
    processes.set(caller.tenant, host);
    const { model, options } = this;
    const answered = new Promise<Reply>((settle) =>
      host.add({ model, options, job, args, signal, settle }),
    );
    const reply = await unlessAborted(answered, signal);
    if ("error" in reply)
      throw invalid(`${job === "chat" ? "chat template" : "tokenizer"}: ${reply.error}`);
    return reply.result as ReturnType<Jobs[Name]>;
  }
}
