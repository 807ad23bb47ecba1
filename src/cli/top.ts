/** `tensorwire top`: a server's tenants and sessions, and a way to end one. */

import { setTimeout } from "node:timers/promises";
import { Command } from "commander";
import { formatByteSize } from "../core/byte-size.ts";
import { invalid, quote, StatusError } from "../core/status.ts";
import type { SessionStatus, TenantStatus } from "../server/operations/status.ts";
import { flag } from "./options.ts";
import { aligned, printable } from "./tables.ts";

interface TopFlags {
  readonly url: string;
  readonly token?: string;
  readonly once?: boolean;
  readonly json?: boolean;
  readonly end?: string;
}

interface Status {
  readonly memory: number;
  readonly memory_limit: number;
  readonly tenants: readonly TenantStatus[];
}

/** A status, and when it was taken. */
type Look = readonly [Status, ms: number];

const refreshMs = 1000;

/** Ids start alike, so they are shown and found by their ends. */
const shortId = ({ id }: SessionStatus): string => id.slice(-8);

async function ask<T>({ url, token }: TopFlags, method: string, path: string): Promise<T> {
  const base = (url.includes("://") ? url : `http://${url}`).replace(/\/+$/, "");
  const headers = token ? { authorization: `Bearer ${token.trim()}` } : undefined;
  const body = (await fetch(base + path, { method, headers })
    .then((reply) => reply.json())
    .catch((error) => {
      const { message } = error.cause ?? error;
      throw new StatusError(
        "UNAVAILABLE",
        `cannot reach a tensorwire server at ${base}: ${message}`,
      );
    })) as T & { error?: StatusError };
  if (body.error) throw new StatusError(body.error.code, printable(body.error.message));
  return body;
}

function duration(seconds: number): string {
  if (seconds < 100) return `${seconds}s`;
  return seconds < 6000 ? `${Math.round(seconds / 60)}m` : `${Math.round(seconds / 3600)}h`;
}

function screen([status, now]: Look, [earlier, then]: Look): string[] {
  const load = ({ pid, cpu_seconds }: TenantStatus) => {
    const before = earlier.tenants.find((tenant) => tenant.pid === pid)?.cpu_seconds ?? 0;
    return `${Math.round((1e5 * (cpu_seconds - before)) / (now - then))}%`;
  };
  const tenants = status.tenants.map((tenant) => [
    tenant.name,
    `${tenant.pid}`,
    tenant.answers ? load(tenant) : "busy",
    `${tenant.threads}`,
    ...[tenant.memory, tenant.resident].map(formatByteSize),
    `${tenant.sessions.length}`,
    `${tenant.calls}`,
  ]);
  const sessions = status.tenants
    .flatMap(({ name, sessions }) => sessions.map((session) => ({ name, session })))
    .sort((a, b) => b.session.memory - a.session.memory)
    .map(({ name, session }) => [
      shortId(session),
      name,
      session.state,
      ...[session.memory, session.on_disk].map(formatByteSize),
      ...[session.tensors, session.queued_ops, session.requests].map(String),
      ...[session.age, session.silence].map(duration),
    ]);
  const table = (heads: string, rows: string[][]) =>
    aligned([heads.split(" "), ...rows.map((row) => row.map(printable))]);
  return [
    `Tensors hold ${formatByteSize(status.memory)} of ${formatByteSize(status.memory_limit)}`,
    "",
    ...table("TENANT PID CPU THREADS MEMORY RESIDENT SESSIONS CALLS", tenants),
    "",
    ...table("SESSION TENANT STATE MEMORY ON-DISK TENSORS QUEUED REQUESTS AGE SILENT", sessions),
  ];
}

async function end(flags: TopFlags, { tenants }: Status, given: string): Promise<void> {
  const found = tenants.flatMap(({ sessions }) =>
    sessions.filter((session) => [session.id, shortId(session)].includes(given.trim())),
  );
  if (found.length !== 1)
    throw invalid(`${found.length || "no"} sessions have the id ${quote(given)}`);
  await ask(flags, "DELETE", `/v1/status/sessions/${found[0].id}`);
  console.log(`ended session ${shortId(found[0])}`);
}

async function top(flags: TopFlags): Promise<void> {
  const look = async (): Promise<Look> => [
    await ask(flags, "GET", "/v1/status"),
    performance.now(),
  ];
  let earlier = await look();
  if (flags.end !== undefined) return end(flags, earlier[0], flags.end);
  if (flags.json) return console.log(JSON.stringify(earlier[0], null, 2));
  const { isTTY } = process.stdout;
  for (let pauseMs = refreshMs / 4; ; pauseMs = refreshMs) {
    await setTimeout(pauseMs);
    const latest = await look();
    const lines = screen(latest, earlier);
    if (flags.once || !isTTY) return console.log(lines.join("\n"));
    console.clear();
    console.log(lines.slice(0, process.stdout.rows - 1 || undefined).join("\n"));
    earlier = latest;
  }
}

export function topCommand(): Command {
  return new Command("top")
    .description("show a server's tenants, sessions, memory and work")
    .addOption(flag("--url <url>", "the server").default("http://127.0.0.1:7420"))
    .addOption(flag("--token <secret>", "that of the tenant `default` shows every tenant"))
    .option("--once", "print one screen, and exit")
    .option("--json", "print the figures as JSON, and exit")
    .option("--end <session>", "end the session with this id, and exit")
    .action(top);
}
