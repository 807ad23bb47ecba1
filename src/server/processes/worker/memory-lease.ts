/** A worker's part of the server's memory, which it claims from the front ahead of need. */

import { readSync, writeSync } from "node:fs";
import type { Device } from "../../../devices/device.ts";
import type { MemoryAccount, Supply } from "../../../runtime/memory-account.ts";
import { isDormant, isUnused, pageOut } from "../../session/paging.ts";
import type { Sessions } from "../../session/sessions.ts";
import type { Tenants } from "../../tenants/tenant.ts";
import { claims } from "../messages.ts";

/** So that a growing tenant seldom asks. */
const withSlack = (bytes: number): number => bytes + Math.max(8 << 20, Math.floor(bytes / 16));

export class MemoryLease implements Supply {
  private granted = 0;
  private offered = Infinity;
  /** Since the last look. A loop's steps come and go between looks. */
  private peak = 0;
  private readonly account: MemoryAccount;
  private readonly sessions: Sessions;
  private readonly host: Device;

  constructor({ sessions, tenants }: { sessions: Sessions; tenants: Tenants }) {
    [this.sessions, this.account] = [sessions, tenants.memory];
    this.host = sessions.devices.host.device;
    this.account.drawOn(this);
    setInterval(() => this.settle(), 1000).unref();
  }

  get ceiling(): number {
    return Math.max(this.granted, this.offered);
  }

  provide(bytes: number): boolean {
    const { account, sessions } = this;
    const lack = () => account.used + bytes - this.granted;
    if (lack() > 0) this.claim(account.used + bytes);
    if (lack() > 0 && pageOut(sessions, account.used + bytes - this.ceiling, isDormant) > 0)
      this.claim(account.used + bytes);
    if (lack() <= 0) this.peak = Math.max(this.peak, account.used + bytes);
    return lack() <= 0;
  }

  relieve(bytes: number, share: number): void {
    const { account, sessions, host } = this;
    const goal = this.granted - bytes;
    host.trim?.();
    pageOut(sessions, account.used - goal, isDormant);
    pageOut(sessions, account.used - Math.max(goal, share), isUnused);
    this.peak = 0;
    this.claim(0, account.used);
  }

  /** Gives back what it no longer uses, and learns how much it could have. */
  private settle(): void {
    const held = () => Math.max(this.account.used, this.host.heldBytes ?? 0);
    const wanted = Math.max(this.peak, held());
    this.peak = 0;
    if (wanted === 0 && this.granted === 0) return;
    this.claim(0, wanted);
    if (held() > withSlack(this.granted)) this.host.trim?.();
  }

  private claim(needed: number, wanted = Math.max(withSlack(needed), this.granted)): void {
    const message = Float64Array.of(needed, wanted);
    writeSync(claims.descriptor, message);
    // The front has gone.
    if (readSync(claims.descriptor, message) < claims.bytes) process.exit(1);
    [this.granted, this.offered] = message;
  }
}
