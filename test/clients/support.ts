import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { after } from "node:test";
import * as tw from "../../clients/typescript/src/node.ts";
import { backendsBeside } from "../../src/devices/backends.ts";
import { buildApp } from "../../src/server/app.ts";
import { device, scratchFolder } from "../support.ts";

export const token = "a test's token";

const app = await buildApp(device, {
  token,
  storage: [scratchFolder({ after })],
  backends: backendsBeside(device, { cpuDevices: 2 }).slice(0, 1),
});
export const url = await app.listen({ host: "127.0.0.1", port: 0 });
after(() => app.close());

export async function open(t, at = url, options = {}) {
  const session = await tw.connect(at, { token, ...options });
  t.after(() => session.close());
  return session;
}

/** A server on loopback that answers with `handle(forward, response)`. */
export async function proxy(t, handle) {
  const server = createServer(async (request, response) => {
    const { method, headers } = request;
    const sent = await buffer(request);
    const forward = async (body = sent) => {
      const { authorization, accept, "content-type": type } = headers;
      const reply = await fetch(url + request.url, {
        method,
        headers: { authorization, accept, ...(type && { "content-type": type }) },
        body: body.length > 0 ? body : undefined,
      });
      const content = Buffer.from(await reply.arrayBuffer());
      return () =>
        response
          .writeHead(reply.status, { "content-type": reply.headers.get("content-type") })
          .end(content);
    };
    await handle(forward, response);
  });
  await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
  const stop = () => {
    server.closeAllConnections();
    return new Promise((closed) => server.close(closed));
  };
  t.after(stop);
  return { url: `http://127.0.0.1:${server.address().port}`, stop };
}
