/** A back end finds devices of one type. Finding is cheap, and a device is opened at its first use. */

import type { Device, DeviceDescription } from "./device.ts";

export interface Offer {
  readonly description: DeviceDescription;
  open(): Promise<Device>;
}

export interface Backend {
  /** As in its devices' names, such as `CUDA`. */
  readonly type: string;
  /** Its devices, best first. If it has none, it rejects with the reason, in words for a user. */
  find(): Promise<Offer[]>;
}

let task = 0;

/** This process's number in its cluster. It is set before any device is opened. */
export const ownTask = (): number => task;

export function becomeTask(number: number): void {
  task = number;
}

export const deviceName = (type: string, index: number): string =>
  `/task:${task}/device:${type}:${index}`;

/** `CUDA:0` for this task's `/task:0/device:CUDA:0`. */
export const shortName = (name: string): string => name.replaceAll(`/task:${task}/device:`, "");
