/** What `tensorwire top` shows. */

import { type Static, Type } from "typebox";
import { named, oneOf } from "../routes/schemas.ts";

const bytes = (description: string) => Type.Number({ description: `${description}, in bytes.` });

export const SessionStatus = named(
  "SessionStatus",
  Type.Object({
    id: Type.String(),
    state: oneOf(["running", "idle", "paused"] as const, { title: "SessionState" }),
    age: Type.Number({ description: "Seconds since it was opened." }),
    silence: Type.Number({ description: "Seconds since its client was heard." }),
    memory: bytes("Its tensors"),
    on_disk: bytes("How much of that has moved to disk"),
    tensors: Type.Integer(),
    queued_ops: Type.Integer(),
    requests: Type.Integer({ description: "Those that are in progress." }),
  }),
);

export const TenantStatus = named(
  "TenantStatus",
  Type.Object({
    name: Type.String(),
    pid: Type.Integer({ description: "The process that computes for it." }),
    answers: Type.Boolean({ description: "False if that is busy, and these figures are older." }),
    threads: Type.Integer({ description: "How many its kernels may use now." }),
    cpu_seconds: Type.Number({ description: "The process's." }),
    resident: bytes("The process's memory"),
    memory: bytes("Its tensors"),
    calls: Type.Integer({ description: "Requests with no session that are running or waiting." }),
    sessions: Type.Array(SessionStatus),
  }),
);

export type SessionStatus = Static<typeof SessionStatus>;
export type TenantStatus = Static<typeof TenantStatus>;
