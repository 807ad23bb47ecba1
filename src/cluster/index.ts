/** Gives a server parallel devices and collectives and, in a cluster, the other tasks' devices. */

import type { DeviceSet } from "../runtime/device-set.ts";
import { Collectives } from "./collectives/member.ts";
import { routines } from "./collectives/routines.ts";
import "./collectives/ops.ts";
import type { Job } from "./job.ts";
import { ParallelDevices } from "./parallel/device.ts";
import { packer, unpacker } from "./parallel/ops.ts";
import { Channel } from "./tasks/channel.ts";
import { RemoteDevices } from "./tasks/remote-device.ts";
import type { Allowance } from "./tasks/tensor-store.ts";

export function distribute(
  devices: DeviceSet,
  cluster?: { job: Job; allowance: Allowance },
): Collectives {
  const channel = cluster?.job.channel ?? new Channel();
  const collectives = new Collectives(devices, channel, cluster?.job.world);
  devices.directories.push(new ParallelDevices(devices, (replica) => collectives.endRun(replica)));
  devices.overlapsEffects = channel.size > 1;
  if (cluster) devices.directories.push(new RemoteDevices(channel, devices, cluster.allowance));
  devices.effectHandlers.set("pack", packer(devices)).set("unpack", unpacker(devices));
  for (const op of Object.keys(routines)) devices.effectHandlers.set(op, collectives);
  return collectives;
}
