/** Requests under an `https://` root: where its redirects may lead, and who is sent its token. */

import http, { type IncomingMessage, type OutgoingHttpHeaders } from "node:http";
import https from "node:https";
import { isIP } from "node:net";
import { invalid, quote, StatusError } from "../../core/status.ts";
import type { Root } from "./file-system.ts";
import { isPublic, privateRedirect, publicLookup } from "./public-address.ts";
import { silenceMs, Transient } from "./remote.ts";
import { joinPaths, parseAddress, pathWithin } from "./uri.ts";

const mostRedirects = 10;

/** The Hugging Face Hub and its mirrors redirect to here for each small file of a repository. */
const hubCache = "api/resolve-cache";

/** A pool of its own, since a socket that is used again is not looked up again. */
const publicAgent = new https.Agent({ keepAlive: true, timeout: 5000, lookup: publicLookup });

const transientCodes = /^(ECONN|EPIPE|ETIMEDOUT|EAI_AGAIN|E(HOST|NET)UNREACH|HPE_)/;

function unreachable(error: NodeJS.ErrnoException): StatusError {
  if (error instanceof StatusError) return error;
  const message = `its server cannot be reached: ${error.message || error.code}`;
  return transientCodes.test(error.code ?? "")
    ? new Transient(message)
    : new StatusError("UNAVAILABLE", message);
}

function send(url: URL, options: https.RequestOptions): Promise<IncomingMessage> {
  return new Promise((resolve, reject) => {
    const request = (url.protocol === "https:" ? https : http).request(url, options, resolve);
    request.setTimeout(silenceMs, () => request.destroy(new Transient("its server is silent")));
    request.on("error", (error) => reject(unreachable(error))).end();
  });
}

/** Keeps the connection if little of the body can be left, and otherwise drops it. */
export function discard(reply: IncomingMessage): void {
  if (reply.complete || Number(reply.headers["content-length"]) < 1 << 16) reply.resume();
  else reply.destroy();
}

/** What a root's `token_env=` and `redirects=` give. */
export function webOptions({ options }: Root): { token?: string; origins: string[] } {
  const { token_env: variable, redirects = "" } = options;
  const token = variable === undefined ? undefined : (process.env[variable]?.trim() ?? "");
  // The name is not shown, since it may be the token itself.
  if (token !== undefined && !/^[!-~]+$/.test(token))
    throw invalid("token_env must name an environment variable that holds a token");
  const origins = redirects.split(" ").filter(Boolean);
  const odd = origins.find(
    (origin) => !/^https?:\/\/[^/]+\/?$/.test(origin) || !URL.canParse(origin),
  );
  if (odd) throw invalid(`redirects needs origins such as https://cdn.lan:8443, got ${quote(odd)}`);
  return { token, origins: origins.map((origin) => new URL(origin).origin) };
}

/** Where a file's redirects ended, if that was outside the root. */
export interface Link {
  url?: URL;
}

export class WebClient {
  private readonly token: string | undefined;
  private readonly origins: readonly string[];

  constructor(private readonly root: Root) {
    ({ token: this.token, origins: this.origins } = webOptions(root));
  }

  /**
   * The caller reads or discards the body. Null if the path is redirected to itself as a folder.
   * A hub limits how often it is asked, so `link` keeps its answer until that stops working.
   */
  async request(
    path: string,
    method: string,
    given: OutgoingHttpHeaders = {},
    link: Link = {},
  ): Promise<IncomingMessage | null> {
    const headers = {
      // Ranges count in the bytes as stored.
      "accept-encoding": "identity",
      "user-agent": "tensorwire",
      ...given,
    };
    const sendOutside = (url: URL) => send(url, { method, headers, agent: this.agentOutside(url) });
    if (link.url) {
      const reply = await sendOutside(link.url).catch(() => null);
      if (reply?.statusCode === 206) return reply;
      if (reply) discard(reply);
    }
    const { scheme, authority, path: base } = this.root;
    const parts = joinPaths(base, path).split("/").map(encodeURIComponent);
    let url = new URL(`${scheme}://${authority}/${parts.join("/")}`);
    const { origin, pathname } = url;
    const authorized = { ...headers, ...(this.token && { authorization: `Bearer ${this.token}` }) };
    let hasLeft = false;
    for (let hops = 0; hops <= mostRedirects; hops++) {
      hasLeft ||= url.origin !== origin || !this.covers(url);
      const reply = await (hasLeft ? sendOutside(url) : send(url, { method, headers: authorized }));
      const [status, { location }] = [reply.statusCode ?? 0, reply.headers];
      if (status < 300 || status >= 400 || !location) {
        link.url = hasLeft ? url : undefined;
        return reply;
      }
      discard(reply);
      if (!URL.canParse(location, url.href)) break;
      url = new URL(location, url);
      if (url.pathname === `${pathname}/`) return null;
    }
    throw new StatusError("UNAVAILABLE", "its redirects lead nowhere");
  }

  private covers({ pathname }: URL): boolean {
    const { root } = this;
    const address = { ...root, path: parseAddress(`https://host${pathname}`, root).path };
    return [root, { ...root, path: hubCache }].some((top) => pathWithin(top, address) !== null);
  }

  private agentOutside({ origin, protocol, hostname }: URL): https.Agent | undefined {
    if (this.origins.includes(origin)) return undefined;
    // An address is not looked up.
    const address = hostname.replace(/^\[|\]$/g, "");
    if (isIP(address) && !isPublic(address)) throw privateRedirect();
    if (protocol === "https:") return publicAgent;
    throw new StatusError("PERMISSION_DENIED", "a redirect leads out of HTTPS");
  }
}
