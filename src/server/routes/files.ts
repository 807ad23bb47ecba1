/** A client's own files, streamed to and from storage, and the progress of loads and saves. */

import { Readable } from "node:stream";
import type { FastifyRequest } from "fastify";
import { Type } from "typebox";
import { invalid, StatusError } from "../../core/status.ts";
import { chunksIn, type Job } from "../../storage/checkpoints/job.ts";
import type { OpenFile } from "../../storage/files/file.ts";
import type { Volume, Write } from "../../storage/files/volume.ts";
import type { Sessions } from "../session/sessions.ts";
import { bytesType, send } from "../wire/formats.ts";
import { type App, Empty, formats, named, responses } from "./schemas.ts";
import { sessionParams } from "./sessions.ts";

async function copy(body: Readable, write: Write, job: Job): Promise<void> {
  try {
    // If a write fails, the connection must live on to carry the error.
    for await (const chunk of body.iterator({ destroyOnReturn: false })) {
      await write(chunk);
      await job.step(chunk.length);
    }
  } catch (error) {
    body.resume();
    if (error instanceof StatusError) throw error;
    throw new StatusError("CANCELLED", "the upload was cut off");
  }
}

async function* chunksOf(file: OpenFile, start: number, length: number, job: Job) {
  for (const [offset, count] of chunksIn(length)) {
    yield file.read(start + offset, count);
    await job.step(count);
  }
}

const path = "/v1/sessions/:session/file";
const uri = Type.String({ description: "A URI, or a path from the first storage root." });
const count = (description: string) =>
  Type.Optional(Type.String({ pattern: "^[0-9]{1,15}$", description }));

export function fileRoutes(app: App, sessions: Sessions): void {
  /** Each holds a file open, so they count among the tenant's running requests. */
  const transfer = <T>(
    request: FastifyRequest & { readonly params: { readonly session: string } },
    work: (files: Volume, job: Job) => Promise<T>,
  ) =>
    sessions.use(request, ({ state }) => {
      request.tenant.requests.take();
      return state.transfers
        .run((job) => work(state.files, job))
        .finally(() => request.tenant.requests.give());
    });

  const put = {
    operationId: "uploadFile",
    summary: "Writes a file in storage, all at once or not at all.",
    consumes: [bytesType],
    produces: formats,
    params: sessionParams,
    querystring: Type.Object({ uri }),
    body: Type.Unknown({ description: "The bytes." }),
    response: responses("The file is written.", Empty),
  };
  app.put(path, { schema: put }, async (request, reply) => {
    const { query, headers } = request;
    const body = request.body ?? Readable.from([]);
    if (!(body instanceof Readable)) throw invalid(`Content-Type must be ${bytesType}`);
    await transfer(request, (files, job) => {
      job.total = Number(headers["content-length"] ?? 0);
      return files.writing(query.uri, (write) => copy(body, write, job));
    });
    return send(reply, {});
  });

  const get = {
    operationId: "downloadFile",
    summary: "Gives the bytes of a file in storage.",
    params: sessionParams,
    querystring: Type.Object({
      uri,
      offset: count("Where to start."),
      length: count("The most bytes to give."),
      signature: Type.Optional(Type.String({ description: "Fail unless the file still has it." })),
    }),
    response: {
      ...responses("", Type.Unknown()),
      200: { description: "The bytes.", content: { [bytesType]: { schema: Type.Unknown() } } },
    },
  };
  app.get(path, { schema: get }, (request, reply) => {
    const { uri, offset = 0, length = Infinity, signature } = request.query;
    return transfer(request, (files, job) =>
      files.reading(uri, async (file) => {
        if (signature !== undefined && signature !== (await files.stat(uri)).signature)
          throw new StatusError("FAILED_PRECONDITION", `${file.uri}: it changed while it was read`);
        job.total = Math.max(0, Math.min(Number(length), file.size - Number(offset)));
        const chunks = chunksOf(file, Number(offset), job.total, job);
        reply.type(bytesType).header("content-length", job.total);
        return reply.send(Readable.from(chunks, { objectMode: false }));
      }),
    );
  });

  const progress = {
    operationId: "transferProgress",
    summary: "Says how far the session's loads, saves and uploads have come.",
    produces: formats,
    params: sessionParams,
    response: responses(
      "In bytes. Both are 0 if none is in progress.",
      named("Progress", Type.Object({ done: Type.Integer(), total: Type.Integer() })),
    ),
  };
  app.get("/v1/sessions/:session/progress", { schema: progress }, (request, reply) =>
    sessions.use(request, async ({ state }) => send(reply, state.transfers.progress)),
  );
}
