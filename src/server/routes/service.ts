/** What the server says about itself. */

import { Type } from "typebox";
import type { Device } from "../../devices/device.ts";
import { send } from "../wire/formats.ts";
import { type App, formats, named, responses } from "./schemas.ts";

export function serviceRoutes(app: App, device: Device): void {
  const health = {
    operationId: "health",
    summary: "Whether the server is alive. Needs no token.",
    security: [],
    produces: formats,
    response: responses("It is.", named("Health", Type.Object({ status: Type.String() }))),
  };
  app.get("/healthz", { schema: health }, (_, reply) => send(reply, { status: "ok" }));

  app.get("/openapi.json", { schema: { hide: true } }, () => app.swagger());

  const Description = named(
    "Device",
    Type.Object({
      name: Type.String(),
      type: Type.String(),
      details: Type.Object({}, { title: "DeviceDetails", additionalProperties: true }),
    }),
  );
  const devices = {
    operationId: "listDevices",
    summary: "The devices that this server computes on.",
    produces: formats,
    response: responses(
      "The devices.",
      named("DeviceList", Type.Object({ devices: Type.Array(Description) })),
    ),
  };
  app.get("/v1/devices", { schema: devices }, (_, reply) =>
    send(reply, { devices: [device.description] }),
  );
}
