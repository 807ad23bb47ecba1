/** Finds the tenant of an `Authorization` header, at a pace that defeats guessing. */

import { LRUCache } from "lru-cache";
import { StatusError } from "../../core/status.ts";
import { Throttle } from "./throttle.ts";
import type { Tokens } from "./tokens.ts";

export const bearerToken = (authorization = ""): string | undefined =>
  /^Bearer +(.+)$/i.exec(authorization)?.[1];

export function unauthenticated(authorization?: string): StatusError {
  const problem = bearerToken(authorization) ? "the token is wrong" : "this server needs a token";
  const advice =
    "send the server's token as `Authorization: Bearer TOKEN`, or set TENSORWIRE_TOKEN for an SDK";
  return new StatusError("UNAUTHENTICATED", `${problem}; ${advice}`);
}

export class Admission {
  private readonly throttle = new Throttle();
  /** Tenants by the addresses that they came from. A neighbour's wrong tokens do not slow them. */
  private readonly known = new LRUCache<string, true>({ max: 65_536 });

  constructor(private readonly tokens: Tokens) {}

  tenantOf(authorization: string | undefined, address = ""): string | Promise<string> {
    const token = bearerToken(authorization);
    if (!token) throw unauthenticated();
    const name = this.tokens.tenantOf(token);
    if (name && this.known.get(`${name} ${address}`)) return name;
    const decide = (): string => {
      if (!name) throw unauthenticated(authorization);
      this.throttle.forgive(address);
      this.known.set(`${name} ${address}`, true);
      return name;
    };
    return this.throttle.turn(address)?.then(decide) ?? decide();
  }
}
