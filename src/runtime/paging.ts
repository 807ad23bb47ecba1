/** Moves an account's large tensors to disk and back. On disk, they take none of the machine's limit. */

import type { MemoryAccount, Storage } from "./memory-account.ts";

const onDisk = ({ buffers }: MemoryAccount): Storage[] =>
  [...buffers].filter(({ pagedBytes }) => pagedBytes > 0);

export const bytesOnDisk = (account: MemoryAccount): number =>
  onDisk(account).reduce((sum, { pagedBytes }) => sum + pagedBytes, 0);

/** The largest go first, until `wanted` bytes have. Gives how many did. */
export function pageOut(account: MemoryAccount, wanted: number): number {
  let moved = 0;
  for (const storage of [...account.buffers].sort((a, b) => b.bytes - a.bytes)) {
    if (moved >= wanted || !account.machine.mayPageOut) break;
    if (storage.pagedBytes > 0) continue;
    storage.pagedBytes = storage.device.pageOut?.(storage.buffer) ?? 0;
    account.machine.notePaged(storage.pagedBytes);
    moved += storage.pagedBytes;
  }
  return moved;
}

/**
 * Brings them all back, if that leaves room to work. Otherwise kernels read them where they are,
 * through the system's cache of the file.
 */
export function pageIn(account: MemoryAccount): boolean {
  const { machine } = account;
  const needed = bytesOnDisk(account);
  if (needed > 0 && !machine.canHold(needed + needed / 8)) return false;
  return onDisk(account).every((storage) => {
    if (!storage.device.pageIn?.(storage.buffer)) return false;
    machine.notePaged(-storage.pagedBytes);
    storage.pagedBytes = 0;
    return true;
  });
}
