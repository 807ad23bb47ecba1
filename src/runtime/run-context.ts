/** On whose behalf work runs, wherever it is sent. */

import type { LocalDevice } from "./local-device.ts";
import type { MemoryAccount } from "./memory-account.ts";
import type { CompileQuota } from "./planning/compile-quota.ts";
import type { Profile } from "./profile.ts";

export const copyPolicies = ["silent", "warn", "refuse"] as const;
export const fallbackPolicies = ["cpu", "refuse"] as const;

export interface Policies {
  /** For an input that is on another device than its op. */
  readonly copies?: (typeof copyPolicies)[number];
  /** For an op or a dtype that its device lacks. */
  readonly fallback?: (typeof fallbackPolicies)[number];
}

/** Plain data, since it travels to other tasks. */
export interface Caller extends Policies {
  readonly tenant: string;
  /** Names the session throughout the cluster, and is no secret. A lone request has none. */
  readonly session?: string;
}

/** The place of one component in one run of a parallel device. */
export interface Replica {
  readonly run: string;
  readonly rank: number;
  /** The task of each component, by rank. */
  readonly homes: readonly number[];
}

export interface RunContext {
  readonly caller: Caller;
  readonly replica?: Replica;
  readonly host: LocalDevice;
  readonly account: MemoryAccount;
  readonly compiles: CompileQuota;
  readonly signal: AbortSignal;
  readonly profile?: Profile;
}
