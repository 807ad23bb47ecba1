/** A whole session to a snapshot, and back. */

import { Tape } from "../../autodiff/tape.ts";
import { HostTensor } from "../../core/host-tensor.ts";
import { Complex } from "../../core/scalar.ts";
import { invalid, StatusError } from "../../core/status.ts";
import { TracedFunction } from "../../ops/function.ts";
import { Optimizer } from "../../optim/optimizer.ts";
import type { OpenFile } from "../../storage/files/file.ts";
import type { Write } from "../../storage/files/volume.ts";
import type { Lease, SessionSettings } from "../session/lease.ts";
import { decodeId } from "../session/objects.ts";
import { PreparedOp } from "../session/prepared-op.ts";
import type { Result, Session } from "../session/session.ts";
import type { SessionHeader } from "./format.ts";
import { SnapshotReader } from "./reader.ts";
import { lostInRestart, SnapshotWriter, savedError, savedOp } from "./writer.ts";

/** Changes the values inside a reply for which `change` gives something. */
function mapReply(value: unknown, change: (part: object) => unknown): unknown {
  if (typeof value !== "object" || value === null || ArrayBuffer.isView(value)) return value;
  const inner = (part: unknown) => mapReply(part, change);
  if (Array.isArray(value)) return value.map(inner);
  const fields = () => Object.entries(value).map(([name, field]) => [name, inner(field)]);
  return change(value) ?? Object.fromEntries(fields());
}

// V8 forgets classes. A reply has no maps of its own, so they can mark ours.
const flattened = (part: object) =>
  part instanceof HostTensor
    ? new Map([["tensor", [part.dtype, part.shape, part.bytes]]])
    : part instanceof Complex
      ? new Map([["complex", [part.re, part.im]]])
      : undefined;

function revived(part: object): HostTensor | Complex | undefined {
  if (!(part instanceof Map)) return undefined;
  const [[kind, args]] = part;
  return Reflect.construct(kind === "tensor" ? HostTensor : Complex, args);
}

export async function writeSession({ id, settings, session }: Lease, write: Write): Promise<void> {
  const { state } = session;
  const { objects, eager } = state;
  const [sequence, reply] = await session.lastBatch();
  await eager.flush();
  const writer = new SnapshotWriter(eager, {
    stream: state.randomState,
    optimizers: objects.all(Optimizer),
  });
  const { unraised, failedSteps } = eager.faults.takeBoth();
  const isTape = (object: unknown) => Number(object instanceof Tape);
  const entries = objects.entries().sort(([a, x], [b, y]) => isTape(x) - isTape(y) || a - b);
  const header: Omit<SessionHeader, "objects"> = {
    id,
    settings,
    ids: entries.map(([own, object]) => [own, writer.numberOf(object)]),
    prepared: [...state.prepared].flatMap(([slot, op]) => {
      if (op.hasLostItsFunction) return [];
      const { signature, functions, ...rest } = op.parts();
      const numbers = functions.map((each) => writer.numberOf(each));
      return [{ slot: slot as number, op: savedOp(signature), functions: numbers, ...rest }];
    }),
    lanes: [...state.lanes].map(([lane, contexts]) => [
      lane as number,
      contexts.outline().map(([name, tapes]) => [name, tapes.map((tape) => writer.numberOf(tape))]),
    ]),
    faults: { unraised: unraised.map(savedError), failedSteps: failedSteps.map(savedError) },
    origin: state.origin,
    sequence,
    reply: mapReply(reply, flattened),
  };
  await writer.write(write, header);
}

async function fill(
  session: Session,
  header: SessionHeader,
  reader: SnapshotReader,
): Promise<void> {
  const { state } = session;
  const { objects, eager } = state;
  for (const [id, number] of header.ids) {
    const object = reader.at(number);
    if (object instanceof StatusError) objects.spoil(id, 1, object);
    else objects.bind(id, [object.retain()]);
  }
  for (const { slot, op, functions, ...rest } of header.prepared) {
    if (functions.some((number) => reader.at(number) instanceof StatusError)) continue;
    const parts = {
      ...rest,
      signature: await reader.op(op),
      functions: functions.map((number) => reader.get(number, TracedFunction)),
    };
    state.keepPrepared(slot, PreparedOp.fromParts(state, parts));
  }
  for (const [lane, frames] of header.lanes) {
    state.switchLane(decodeId(lane));
    for (const [depth, [name, recorders]] of frames.entries()) {
      // The client is still inside the trace, and learns as it ends that it has failed.
      if (depth > 0) state.contexts.beginTrace(name).failure = lostInRestart("a trace in progress");
      for (const tape of recorders.map((number) => reader.at(number)))
        if (tape instanceof Tape) state.contexts.enter(tape);
    }
  }
  state.switchLane(0);
  for (const fault of header.faults.unraised) eager.faults.add(new StatusError(...fault));
  for (const fault of header.faults.failedSteps)
    eager.faults.addFailedStep(new StatusError(...fault));
  state.origin = header.origin && `${header.origin}`;
  session.resumeAfter(decodeId(header.sequence), mapReply(header.reply, revived) as Result[]);
}

/** `open` gives the new session, which the caller must close if this fails. */
export function readSession(
  file: OpenFile,
  id: string,
  open: (settings: SessionSettings) => Session,
): Promise<void> {
  let session: Session;
  const stateFor = (header: SessionHeader) => {
    if (header.id !== id) throw invalid("it is another session's");
    session = open(header.settings);
    return session.state;
  };
  return SnapshotReader.reading(file, stateFor, (header, reader) => fill(session, header, reader));
}
