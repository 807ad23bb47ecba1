/** Where, and under which certificate, the server may listen. */

import { lookup } from "node:dns/promises";
import { readFileSync } from "node:fs";
import { createSecureContext } from "node:tls";
import type { Job, JobOptions } from "../cluster/job.ts";
import { invalid, StatusError } from "../core/status.ts";
import type { Certificate } from "../server/http.ts";
import { isLoopback } from "../server/tenants/gate.ts";

export interface TlsFlags {
  readonly tlsCert?: string;
  readonly tlsKey?: string;
}

export function readCertificate({ tlsCert, tlsKey }: TlsFlags): Certificate | undefined {
  if (tlsCert === undefined && tlsKey === undefined) return undefined;
  if (tlsCert === undefined || tlsKey === undefined)
    throw invalid("TLS needs both --tls-cert and --tls-key");
  try {
    const certificate = { cert: readFileSync(tlsCert), key: readFileSync(tlsKey) };
    createSecureContext(certificate);
    return certificate;
  } catch (error) {
    const needs = "--tls-cert and --tls-key need a PEM certificate and its unencrypted key";
    throw invalid(`${needs}: ${(error as Error).message}`);
  }
}

export function cannotListen(address: string, error: NodeJS.ErrnoException): never {
  const cause =
    error.code === "EADDRINUSE" ? "the port is in use; choose another with --port" : error.message;
  throw new StatusError("UNAVAILABLE", `cannot listen on ${address}: ${cause}`);
}

async function isLocalOnly(host: string): Promise<boolean> {
  // To Node, an empty host means every interface.
  const found = await lookup(host || "::", { all: true }).catch((error) =>
    cannotListen(host, error),
  );
  return found.every(({ address }) => isLoopback(address));
}

export async function requireLoopback(host: string): Promise<void> {
  if (await isLocalOnly(host)) return;
  throw new StatusError(
    "FAILED_PRECONDITION",
    `other machines could reach --host ${host}, so it needs a token: set TENSORWIRE_TOKEN, --token or --tokens-file`,
  );
}

/** A single server loads none of this. */
export async function joinCluster(flags: JobOptions & { host: string }): Promise<Job> {
  const job = new (await import("../cluster/job.ts")).Job(flags);
  if (job.spansMachines && (await isLocalOnly(flags.host)))
    throw invalid(
      "tasks on several machines must reach each other, so they need --host 0.0.0.0 and a token in --tokens-file",
    );
  return job;
}
