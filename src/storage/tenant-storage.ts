/** All that one tenant keeps beyond its sessions. */

import { pathToFileURL } from "node:url";
import { MemoryAccount } from "../runtime/memory-account.ts";
import { StorageRoots } from "./files/roots.ts";
import type { Volume } from "./files/volume.ts";
import { FunctionStore } from "./functions/store.ts";
import { NamedTensors } from "./named.ts";

export interface TenantStorage {
  readonly files: Volume;
  readonly functions: FunctionStore;
  readonly names: NamedTensors;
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
    names: new NamedTensors(),
  };
}

/** Functions that are kept in a folder of the server's own. */
export function functionsIn(folder: string): FunctionStore {
  const roots = new StorageRoots([pathToFileURL(folder).href]);
  return new FunctionStore(roots.volumeOf(null, new MemoryAccount("memory", Infinity)));
}
