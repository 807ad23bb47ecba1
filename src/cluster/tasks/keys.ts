/**
 * The key that two tasks share. MPI's connections are in the clear, so only public keys cross them.
 * The cluster's secret is mixed in, so that one who can change those in transit gains nothing.
 */

import { createPublicKey, diffieHellman, generateKeyPairSync, hkdfSync } from "node:crypto";
import { readFileSync } from "node:fs";
import { invalid } from "../../core/status.ts";

const shortestSecret = 16;

export function readSecret(file: string): string {
  let secret: string;
  try {
    secret = readFileSync(file, "utf8").trim();
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    throw invalid(`--cluster-key-file: cannot read ${file} (${code})`);
  }
  if (secret.length >= shortestSecret) return secret;
  throw invalid(
    `--cluster-key-file: needs at least ${shortestSecret} characters, got ${secret.length}; make it with \`openssl rand -hex 32\``,
  );
}

export class Keys {
  private readonly pair = generateKeyPairSync("x25519");

  constructor(private readonly secret = "") {}

  get publicKey(): string {
    return this.pair.publicKey.export({ type: "spki", format: "pem" }).toString();
  }

  sharedWith(publicKey: string): Buffer {
    const { privateKey } = this.pair;
    const agreed = diffieHellman({ privateKey, publicKey: createPublicKey(publicKey) });
    return Buffer.from(hkdfSync("sha256", agreed, this.secret, "tensorwire tasks", 32));
  }
}
