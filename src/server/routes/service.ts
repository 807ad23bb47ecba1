/** What the server says about itself. */

import { Type } from "typebox";
import type { DeviceSet } from "../../runtime/device-set.ts";
import { send } from "../wire/formats.ts";
import { type App, formats, named, responses } from "./schemas.ts";

export function serviceRoutes(app: App, devices: DeviceSet): void {
  app.get("/openapi.json", { schema: { hide: true } }, () => app.swagger());

  const Description = named(
    "Device",
    Type.Object({
      name: Type.String(),
      type: Type.String(),
      memory: Type.Optional(Type.Number({ description: "Its own memory, in bytes." })),
      memory_in_use: Type.Optional(Type.Number({ description: "How much of that tensors hold." })),
      by_name_only: Type.Optional(Type.String({ description: "Why `GPU:n` never means it." })),
      details: Type.Object({}, { title: "DeviceDetails", additionalProperties: true }),
    }),
  );
  const Absent = named(
    "AbsentBackend",
    Type.Object({ type: Type.String(), reason: Type.String() }),
  );
  const list = {
    operationId: "listDevices",
    summary: "The devices that this server can compute on, and why other back ends are absent.",
    produces: formats,
    response: responses(
      "The devices.",
      named(
        "DeviceList",
        Type.Object({
          devices: Type.Array(Description),
          default: Type.String(),
          absent: Type.Array(Absent),
        }),
      ),
    ),
  };
  app.get("/v1/devices", { schema: list }, async (_, reply) => {
    const { devices: found, absent } = await devices.survey();
    const described = found.map(({ name, type, memoryBytes, byNameOnly, details }) => ({
      name,
      type,
      ...(memoryBytes && { memory: memoryBytes, memory_in_use: devices.bytesInUse(name) }),
      ...(byNameOnly && { by_name_only: byNameOnly }),
      details,
    }));
    return send(reply, { devices: described, default: devices.preferred.name, absent });
  });
}
