/**
 * A session's tie to its client. Once the client falls silent the session's work is paused, and its
 * tensors may move to disk. After a whole lease of silence it ends.
 */

import type { Socket } from "node:net";
import type { FastifyBaseLogger } from "fastify";
import type { DType } from "../../core/dtype.ts";
import { pause } from "../../core/pause.ts";
import { bytesOnDisk, pageIn, pageOut } from "../../runtime/paging.ts";
import type { Policies } from "../../runtime/run-context.ts";
import type { SessionStatus } from "../operations/status.ts";
import type { Tenant } from "../tenants/tenant.ts";
import type { Session } from "./session.ts";

export interface SessionSettings extends Policies {
  readonly defaultFloat: DType;
  readonly leaseSeconds: number;
  /** Opening again with the same key gives the same session. */
  readonly key?: string;
}

export const longestLeaseSeconds = 7 * 24 * 60 * 60;

/** A loop asks again sooner than this. */
const idleAfterMs = 1000;

/** Looking for room troubles other tenants, so a session that found none waits this long. */
const pageInPauseMs = 5000;

export class Lease {
  /** Where requests are waiting. A dead client's are closed, and so keep nothing alive. */
  readonly sockets: Socket[] = [];
  readonly timer: NodeJS.Timeout;
  /** Not while it is being read from its snapshot. */
  isOpen = false;
  /** It is being saved for the next server, and takes no more requests. */
  isFrozen = false;
  renewals = 0;
  /** When its last work ended. */
  usedAt = -Infinity;
  private readonly openedAt = performance.now();
  private heardAt = this.openedAt;
  private resume: (() => void) | undefined;
  private pageInAt = Infinity;

  constructor(
    readonly id: string,
    readonly tenant: Tenant,
    readonly settings: SessionSettings,
    readonly session: Session,
    readonly log: FastifyBaseLogger,
    onLapse: () => void,
  ) {
    this.timer = setTimeout(onLapse, settings.leaseSeconds * 1000).unref();
  }

  get isAwaited(): boolean {
    return this.sockets.some((socket) => !socket.destroyed);
  }

  get isBusy(): boolean {
    return this.sockets.length > 0 || performance.now() - this.usedAt < idleAfterMs;
  }

  get isIdle(): boolean {
    return !this.isBusy && !this.session.state.eager.queue.isRunning;
  }

  get isPaused(): boolean {
    return this.resume !== undefined;
  }

  /** It has been made to give way. The rest of its tensors may follow, to leave it room to work. */
  get isDisplaced(): boolean {
    return this.pageInAt !== Infinity;
  }

  renew(): void {
    this.renewals++;
    this.heardAt = performance.now();
    this.timer.refresh();
    if (this.resume) this.log.info("session resumed");
    this.wake();
  }

  wake(): void {
    this.resume?.();
    this.resume = undefined;
  }

  /** Call it now and then. */
  pauseIfSilent(seconds: number): void {
    const now = performance.now();
    if (this.isAwaited || this.isFrozen) this.heardAt = now;
    if (this.resume || now - this.heardAt < seconds * 1000) return;
    this.resume = pause(this.session.state.eager.signal);
    this.log.info("session paused, as its client is silent");
  }

  /** Gives the bytes that moved. */
  pageOut(wanted: number): number {
    const { eager, transfers } = this.session.state;
    // A load writes into buffers from other threads.
    const bytes = transfers.areBusy ? 0 : pageOut(eager.account, wanted);
    if (bytes === 0) return 0;
    this.log.info({ bytes }, "tensors moved to disk");
    this.pageInAt = Math.min(this.pageInAt, performance.now());
    return bytes;
  }

  pageIn(): void {
    const { eager, transfers } = this.session.state;
    if (!this.isDisplaced || performance.now() < this.pageInAt) return;
    const isWhole = !transfers.areBusy && pageIn(eager.account);
    this.pageInAt = isWhole ? Infinity : performance.now() + pageInPauseMs;
  }

  status(): SessionStatus {
    const { account, queue, liveTensors } = this.session.state.eager;
    const since = (ms: number) => Math.round((performance.now() - ms) / 1000);
    return {
      id: this.id,
      state: this.isPaused ? "paused" : this.isIdle ? "idle" : "running",
      age: since(this.openedAt),
      silence: this.isAwaited ? 0 : since(this.heardAt),
      memory: account.used,
      on_disk: bytesOnDisk(account),
      tensors: liveTensors,
      queued_ops: queue.length,
      requests: this.sockets.length,
    };
  }
}
