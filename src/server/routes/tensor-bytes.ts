/** Large tensors, streamed between the socket and their buffers. */

import { Readable, Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { MessageChannel } from "node:worker_threads";
import { Type } from "typebox";
import { HostTensor } from "../../core/host-tensor.ts";
import { byteSize, formatSpec, type KnownSpec } from "../../core/spec.ts";
import { invalid } from "../../core/status.ts";
import type { DeviceBuffer } from "../../devices/device.ts";
import { Storage } from "../../runtime/memory-account.ts";
import { allocate, contentsOf, deliver, hasRoomFor } from "../../runtime/transfer.ts";
import type { Session } from "../session/session.ts";
import type { Sessions } from "../session/sessions.ts";
import { bytesType, send } from "../wire/formats.ts";
import { decodeShape } from "../wire/tensors.ts";
import { type App, DTypeSchema, Empty, formats, responses } from "./schemas.ts";

const chunkBytes = 4 << 20;

const { port1: nowhere } = new MessageChannel();
nowhere.close();

/**
 * Frees a chunk now, by sending it through a closed port. Left to the collector, a gigabyte of them
 * sets off some fifty full collections, which take longer than the transfer.
 */
function discard({ buffer, length }: Buffer): void {
  if (length === buffer.byteLength) nowhere.postMessage(null, [buffer as ArrayBuffer]);
}

async function receive(
  session: Session,
  id: number,
  spec: KnownSpec,
  device: string | undefined,
  body: unknown,
): Promise<void> {
  if (!(body instanceof Readable)) throw invalid(`Content-Type must be ${bytesType}`);
  const { objects, eager } = session.state;
  const target = device === undefined ? undefined : await eager.devices.resolve(device);
  if (!hasRoomFor(eager, spec, target)) await eager.flush();
  objects.requireFree(id, 1);
  const [tensor, { buffer }] = allocate(eager, spec, target);
  const needed = byteSize(spec);
  let received = 0;
  try {
    // Iterating over the stream would join its chunks, which is one more copy.
    const sink = new Writable({
      write(chunk: Buffer, _, done) {
        try {
          if (received + chunk.length <= needed) buffer.write(received, chunk);
          received += chunk.length;
          discard(chunk);
          done();
        } catch (error) {
          done(error as Error);
        }
      },
    });
    await pipeline(body, sink);
    if (received !== needed)
      throw invalid(`${formatSpec(spec)} needs ${needed} bytes, got ${received}`);
    session.requireOpen();
    session.state.bindUpload(id, deliver(eager, tensor));
  } finally {
    tensor.release();
  }
}

async function* chunksOf(buffer: DeviceBuffer, bytes: number): AsyncGenerator<Uint8Array> {
  for (let offset = 0; offset < bytes; offset += chunkBytes) {
    yield buffer.read(offset, Math.min(chunkBytes, bytes - offset));
  }
}

const path = "/v1/sessions/:session/tensors/:id";
const params = Type.Object({
  session: Type.String(),
  id: Type.String({ pattern: "^[0-9]{1,15}$" }),
});

export function tensorByteRoutes(app: App, sessions: Sessions): void {
  const put = {
    operationId: "uploadTensor",
    summary: "Makes a tensor from flat, row-major, little-endian bytes.",
    consumes: [bytesType],
    produces: formats,
    params,
    querystring: Type.Object({
      dtype: DTypeSchema,
      shape: Type.String({
        pattern: "^([0-9]+(,[0-9]+)*)?$",
        description: "Sizes with commas between them.",
      }),
      device: Type.Optional(Type.String({ description: "Where to put it." })),
    }),
    body: Type.Unknown({ description: "The bytes." }),
    response: responses("The tensor is made.", Empty),
  };
  app.put(path, { schema: put }, async (request, reply) => {
    const { params, query, body } = request;
    const spec = {
      dtype: query.dtype,
      shape: decodeShape(query.shape ? query.shape.split(",").map(Number) : []),
    };
    await sessions.use(request, (session) =>
      receive(session, Number(params.id), spec, query.device, body),
    );
    return send(reply, {});
  });

  const get = {
    operationId: "downloadTensor",
    summary: "Waits for a tensor or variable, and gives its bytes.",
    params,
    response: {
      ...responses("", Type.Unknown()),
      200: { description: "The bytes.", content: { [bytesType]: { schema: Type.Unknown() } } },
    },
  };
  app.get(path, { schema: get }, (request, reply) =>
    sessions.use(request, async ({ state }) => {
      const tensor = state.currentValue(Number(request.params.id));
      // The socket reads straight from the buffer, so that must outlive the response.
      const sent = new Promise((resolve) => reply.raw.once("close", resolve));
      const contents = await contentsOf(state.eager, tensor).finally(() => tensor.release());
      if (contents instanceof Storage) void sent.then(() => contents.release());
      const bytes = byteSize(tensor as KnownSpec);
      reply.type(bytesType).header("content-length", bytes);
      if (contents instanceof Storage)
        return reply.send(Readable.from(chunksOf(contents.buffer, bytes)));
      return reply.send(HostTensor.of(tensor.dtype, [], [contents]).bytes);
    }),
  );
}
