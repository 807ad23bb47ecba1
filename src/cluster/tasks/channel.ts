/**
 * Calls between the tasks of a cluster. Every task runs the same code, so defining a call both
 * answers it here and gives the function that makes it. A single server is a cluster of one.
 */

import type { Socket } from "node:net";
import { Packr } from "msgpackr";
import type { WebSocket } from "ws";
import { asStatus, type Reason, type StatusCode, StatusError } from "../../core/status.ts";
import { sharedAborter } from "../../core/waiting.ts";
import { ownTask } from "../../devices/backend.ts";

export type Call<Request, Reply> = (task: number, request: Request) => Promise<Reply>;

export type PlainError = readonly [code: StatusCode, message: string, reason?: Reason];

export const toPlain = ({ code, message, reason }: StatusError): PlainError => [
  code,
  message,
  reason,
];

export const fromPlain = (plain: PlainError): StatusError => new StatusError(...plain);

type Message =
  | { readonly id?: number; readonly verb: string; readonly body: unknown }
  | { readonly id: number; readonly verb?: never; readonly body?: unknown; error?: PlainError };

interface Waiting {
  readonly task: number;
  resolve(reply: unknown): void;
  reject(error: StatusError): void;
}

const packr = new Packr({ useRecords: false });

export class Channel {
  private readonly losing = sharedAborter();
  /** Aborted, with UNAVAILABLE, once any task has gone. */
  readonly lost: AbortSignal = this.losing.signal;
  private readonly handlers = new Map<string, (request: never, from: number) => unknown>();
  /** Each sends to one task. */
  private readonly sockets = new Map<number, (message: Message) => void>();
  private readonly waiting = new Map<number, Waiting>();
  private callsMade = 0;

  constructor(readonly size = 1) {}

  get others(): number[] {
    return Array.from({ length: this.size }, (_, task) => task).filter(
      (task) => task !== ownTask(),
    );
  }

  get hasJoined(): boolean {
    return this.sockets.size > 0 || this.lost.aborted;
  }

  /** Calls from one task begin in the order in which it made them. */
  define<Request, Reply>(
    verb: string,
    answer: (request: Request, from: number) => Reply | Promise<Reply>,
  ): Call<Request, Reply> {
    this.handlers.set(verb, answer);
    return async (task, body) => {
      if (task === ownTask()) return answer(body, task);
      const send = this.sockets.get(task);
      if (!send) throw gone(task);
      const id = this.callsMade++;
      send({ id, verb, body });
      return new Promise((resolve, reject) => this.waiting.set(id, { task, resolve, reject }));
    };
  }

  /** As `define`, for news that needs no answer. A task that has gone is not told. */
  defineNotice<News>(
    verb: string,
    hear: (news: News, from: number) => void,
  ): (tasks: Iterable<number>, news: News) => void {
    this.handlers.set(verb, hear);
    return (tasks, body) => {
      const told = new Set(tasks);
      for (const task of told) this.sockets.get(task)?.({ verb, body });
      if (told.has(ownTask())) hear(body, ownTask());
    };
  }

  attach(task: number, socket: WebSocket, stream: Socket): void {
    // Each write wakes the other task, so the messages of one turn go together.
    const send = (message: Message) => {
      if (!stream.writableCorked) {
        stream.cork();
        process.nextTick(() => stream.uncork());
      }
      socket.send(packr.pack(message));
    };
    this.sockets.set(task, send);
    socket.on("message", (bytes: Buffer) => void this.receive(task, packr.unpack(bytes)));
    // An error is followed by `close`.
    socket.on("error", () => {});
    socket.on("close", () => {
      this.sockets.delete(task);
      for (const [id, call] of this.waiting)
        if (call.task === task && this.waiting.delete(id)) call.reject(gone(task));
      this.losing.abort(gone(task));
    });
  }

  private async receive(task: number, message: Message): Promise<void> {
    const { id, body } = message;
    if (message.verb === undefined) {
      const call = this.waiting.get(message.id);
      this.waiting.delete(message.id);
      return message.error ? call?.reject(fromPlain(message.error)) : call?.resolve(body);
    }
    try {
      const reply = await this.handlers.get(message.verb)?.(body as never, task);
      if (id !== undefined) this.sockets.get(task)?.({ id, body: reply });
    } catch (error) {
      if (id !== undefined) this.sockets.get(task)?.({ id, error: toPlain(asStatus(error)) });
    }
  }
}

function gone(task: number): StatusError {
  const advice = "launch the cluster again, and resume from a checkpoint";
  return new StatusError("UNAVAILABLE", `task ${task} is gone, which ends the job; ${advice}`);
}

/** For a call whose failure means that the job is ending anyway. */
export function inBackground(call: Promise<unknown>): void {
  call.catch(() => {});
}
