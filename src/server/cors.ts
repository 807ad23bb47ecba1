/** Lets pages from chosen origins call the server. */

import cors from "@fastify/cors";
import { invalid, quote } from "../core/status.ts";
import type { App } from "./routes/schemas.ts";

/** As a browser writes it in `Origin`: in lower case, with no path and no default port. */
export function parseOrigin(text: string): string {
  if (text.trim() === "*") return "*";
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url && /^https?:$/.test(url.protocol) && url.pathname === "/" && !url.host.includes("*"))
    return url.origin;
  throw invalid(`needs an origin such as http://localhost:8000, or *, got ${quote(text)}`);
}

/** Must come before the token's check: a preflight has no token, and a refusal must be readable. */
export async function allowOrigins(app: App, origins: readonly string[]): Promise<void> {
  await app.register(cors, {
    origin: origins.includes("*") ? "*" : [...origins],
    methods: ["GET", "POST", "PUT", "DELETE"],
    allowedHeaders: ["authorization", "content-type"],
    exposedHeaders: ["retry-after", "x-request-id"],
    // Otherwise a browser asks again every five seconds. Chromium's limit is two hours.
    maxAge: 7200,
  });
}
