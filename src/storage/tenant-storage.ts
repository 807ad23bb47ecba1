/** All that one tenant keeps beyond its sessions. */

import type { MemoryAccount } from "../runtime/memory-account.ts";
import type { StorageRoots } from "./files/roots.ts";
import type { Volume } from "./files/volume.ts";
import { FunctionStore } from "./functions/store.ts";

export interface TenantStorage {
  readonly files: Volume;
  readonly functions: FunctionStore;
}

/** With no name, the tenant has each root whole. */
export function storageOf(
  roots: StorageRoots,
  name: string | null,
  account: MemoryAccount,
  reservedNames?: ReadonlySet<string>,
): TenantStorage {
  return {
    files: roots.volumeOf(name, account),
    functions: new FunctionStore(roots.lastingVolumeOf(name, account), reservedNames),
  };
}
