/** Typed calls between the front and a worker, over Node's IPC channel, which also carries sockets. */

import type { ChildProcess } from "node:child_process";
import type { Socket } from "node:net";
import { asStatus, StatusError } from "../../core/status.ts";

type Calls<T> = { [Name in keyof T]: (...args: never[]) => unknown };

type Message =
  | { readonly name: string; readonly args: unknown[]; readonly id?: number }
  | { readonly id: number; readonly value?: unknown; readonly error?: StatusArguments };

type StatusArguments = ConstructorParameters<typeof StatusError>;

interface Waiting {
  resolve(value: never): void;
  reject(error: StatusError): void;
}

export class Link<Own extends Calls<Own>, Other extends Calls<Other>> {
  private readonly waiting = new Map<number, Waiting>();
  private readonly channel: Pick<ChildProcess, "send" | "on">;
  private sent = 0;

  constructor(
    channel: ChildProcess | NodeJS.Process,
    private readonly own: Own,
  ) {
    this.channel = channel as ChildProcess;
    this.channel.on("message", (message, socket) => void this.receive(message as Message, socket));
    this.channel.on("disconnect", () => {
      for (const id of this.waiting.keys()) this.fail(id);
    });
  }

  call<Name extends keyof Other & string>(
    name: Name,
    ...args: Parameters<Other[Name]>
  ): Promise<Awaited<ReturnType<Other[Name]>>> {
    const id = this.sent++;
    return new Promise((resolve, reject) => {
      this.waiting.set(id, { resolve, reject });
      this.channel.send({ name, args, id }, (error) => error && this.fail(id));
    });
  }

  /** Waits for no answer, and does not mind if the other has gone. */
  tell<Name extends keyof Other & string>(name: Name, ...args: Parameters<Other[Name]>): void {
    this.channel.send({ name, args }, () => {});
  }

  /** The other process gets the socket as the last argument, and this one lets go of it. */
  pass<Name extends keyof Other & string>(
    name: Name,
    first: Parameters<Other[Name]>[0],
    socket: Socket,
  ): void {
    // A socket that waits for a process which then dies is never called back.
    const id = this.sent++;
    this.waiting.set(id, { resolve() {}, reject: () => socket.destroy() });
    this.channel.send({ name, args: [first] }, socket, { keepOpen: true }, () => this.fail(id));
  }

  private fail(id: number): void {
    this.waiting.get(id)?.reject(new StatusError("UNAVAILABLE", "a server process has ended"));
    this.waiting.delete(id);
  }

  private async receive(message: Message, socket: unknown): Promise<void> {
    if (!("name" in message)) {
      const { id, value, error } = message;
      if (error) this.waiting.get(id)?.reject(new StatusError(...error));
      else this.waiting.get(id)?.resolve(value as never);
      return void this.waiting.delete(id);
    }
    const { name, args, id } = message;
    const answer = (reply: object) =>
      id !== undefined && this.channel.send({ id, ...reply }, () => {});
    try {
      const given = (socket ? [...args, socket] : args) as never[];
      answer({ value: await this.own[name as keyof Own](...given) });
    } catch (thrown) {
      const { code, message, reason } = asStatus(thrown);
      answer({ error: [code, message, reason] });
    }
  }
}
