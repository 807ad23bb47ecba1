/** The bearer token. */

import { createHash, timingSafeEqual } from "node:crypto";
import type { onRequestHookHandler } from "fastify";
import { StatusError } from "../core/status.ts";

/** Digests have one length, so comparing them reveals nothing about the token. */
const digest = (token: string): Buffer => createHash("sha256").update(token).digest();

/** A browser cannot send a token when it opens the reference, which holds nothing private. */
const openRoutes = /^\/(healthz$|docs($|\/))/;

export function requireToken(token: string): onRequestHookHandler {
  const expected = digest(token);
  return (request, _, done) => {
    const given = /^Bearer +(.+)$/i.exec(request.headers.authorization ?? "")?.[1];
    if (
      openRoutes.test(request.routeOptions.url ?? "") ||
      (given && timingSafeEqual(digest(given), expected))
    )
      return done();
    const problem = given ? "the token is wrong" : "this server needs a token";
    const advice =
      "send the server's token as `Authorization: Bearer TOKEN`, or set TENSORWIRE_TOKEN for an SDK";
    return done(new StatusError("UNAUTHENTICATED", `${problem}; ${advice}`));
  };
}
