/** What keeps one tenant's worker from another on this machine, in words. */

import { landlockVersion, since } from "./landlock.ts";

export function confinementReport(version = landlockVersion()): Record<string, string> {
  const [hasFiles, isRoot] = [version >= since.files, process.geteuid?.() === 0];
  const lacking = (linux: string) =>
    `NOT confined; that needs Landlock, on Linux ${linux} or later`;
  return {
    files: hasFiles ? `confined to the tenant's own, by Landlock ${version}` : lacking("5.19"),
    memory: "private, as no process of the server can be traced or dumped",
    signals: version >= since.signals ? "confined to the worker's own" : lacking("6.12"),
    start:
      hasFiles && version < since.allThreads
        ? "cold, as before Linux 7.0 a process must start again to confine all its threads"
        : "from a warm spare",
    ...(isRoot && { user: "root, less its capabilities; another user would be safer" }),
  };
}
