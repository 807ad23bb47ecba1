/** A model's tokenizer and chat template. They run in a process of the caller's tenant; see `process.ts`. */

import { type ChildProcess, fork } from "node:child_process";
import { LRUCache } from "lru-cache";
import { invalid } from "../../../core/status.ts";
import { unlessAborted } from "../../../core/waiting.ts";
import type { EagerContext } from "../../../runtime/eager-context.ts";
import type { TextOptions } from "../../../storage/functions/text-options.ts";
import type { Encoding, Jobs, Reply, Request } from "./process.ts";
import type { Settings } from "./settings.ts";

const longestJobMs = 10_000;
const mostHeapMegabytes = 1024;
const mostModels = 4;
const idleMs = 10 * 60 * 1000;

/** Enough to keep the process busy. The rest wait here, where a caller who hangs up is seen. */
const mostSent = 32;

interface Job extends Required<Omit<Request, "dropped">> {
  readonly signal: AbortSignal;
  settle(reply: Reply): void;
}

class TextProcess {
  private child: ChildProcess | undefined;
  private timer: NodeJS.Timeout | undefined;
  private readonly waiting: Job[] = [];
  private readonly sent: Job[] = [];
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
    while (this.sent.length < mostSent && this.waiting.length > 0) {
      const next = this.waiting.shift() as Job;
      if (!next.signal.aborted) this.send(next);
    }
    clearTimeout(this.timer);
    // An idle one does not keep a program from ending.
    const how = this.sent.length > 0 ? "ref" : "unref";
    this.child?.[how]();
    this.child?.channel?.[how]();
    if (how === "unref") this.timer = setTimeout(() => this.stop(), idleMs).unref();
  }

  private send(next: Job): void {
    const { model, job, args } = next;
    const child = this.child ?? this.start();
    const options = this.models.get(model) ? undefined : next.options;
    this.models.set(model, true);
    const request: Request = { model, options, dropped: this.dropped.splice(0), job, args };
    child.send(request, () => {});
    this.sent.push(next);
  }

  private start(): ChildProcess {
    const child = fork(new URL("process.js", import.meta.url), [`${longestJobMs}`], {
      execArgv: [`--max-old-space-size=${mostHeapMegabytes}`],
      // It has no use for the server's tokens and keys.
      env: {},
      stdio: ["ignore", "ignore", "ignore", "ipc"],
      serialization: "advanced",
    });
    const answer = (reply: Reply) => {
      this.sent.shift()?.settle(reply);
      this.advance();
    };
    const fail = (error: string) => {
      if (this.child !== child) return;
      this.stop();
      // Only the job that was running is at fault.
      this.waiting.unshift(...this.sent.splice(1));
      answer({ error });
    };
    child.on("message", (reply: Reply) => this.child === child && answer(reply));
    child.on("error", ({ message }) => fail(`its process failed: ${message}`));
    child.on("close", () =>
      fail(`its process ended, as it does past ${mostHeapMegabytes}M of memory`),
    );
    this.child = child;
    return child;
  }

  private stop(): void {
    this.child?.kill("SIGKILL");
    this.child = undefined;
    this.models.clear();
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
