/** Tells when a request is over. Node never closes a reply that was waiting behind another's. */

import type { ServerResponse } from "node:http";
import type { Socket } from "node:net";

const pipelined = new WeakMap<Socket, Set<() => void>>();

export function onceOver(response: ServerResponse, listener: () => void): void {
  const { socket } = response.req;
  if (response.socket && !socket.destroyed) return void response.once("close", listener);
  if (socket.destroyed) return void process.nextTick(listener);
  const waiting = pipelined.get(socket) ?? new Set();
  if (!pipelined.has(socket))
    socket.once("close", () => {
      for (const end of waiting) end();
    });
  const end = () => waiting.delete(end) && listener();
  pipelined.set(socket, waiting.add(end));
  response.once("close", end);
}
