/** A server's devices, by name. Nothing is looked for until someone asks, so startup stays quick. */

import { asStatus, invalid, quote, StatusError } from "../core/status.ts";
import { type Backend, deviceName, type Offer, ownTask, shortName } from "../devices/backend.ts";
import type { DeviceDescription } from "../devices/device.ts";
import type { Delegate, LogicalDevice } from "./delegate.ts";
import type { EffectHandler } from "./effects.ts";
import { LocalDevice } from "./local-device.ts";
import type { PlanCache } from "./planning/plan-cache.ts";

export interface Absence {
  readonly type: string;
  readonly reason: string;
}

export interface Survey {
  readonly devices: readonly DeviceDescription[];
  readonly absent: readonly Absence[];
}

/** Knows devices of a kind that is made on demand, such as those of other tasks. */
export interface Directory {
  /** Takes a name as a user writes it, and gives nothing for a name of another kind. */
  resolve(name: string): Promise<LogicalDevice> | undefined;
  /** For a full name that `resolve` has given. */
  get(name: string): LogicalDevice | undefined;
  list?(): Promise<DeviceDescription[]>;
}

const namePattern = /^(?:\/(?:device:)?)?([a-z][a-z0-9_]*)(?::(\d{1,6}))?$/i;

/** A name's task, if it has one, and the rest. */
export function splitTask(name: string): [task: number | undefined, rest: string] {
  const [, task, rest] = /^\/?task:(\d{1,6})(?:$|(\/.*))/i.exec(name) ?? [];
  return task === undefined ? [undefined, name] : [Number(task), rest ?? ""];
}

export class DeviceSet {
  /** Whether an effect may gain by starting before all its inputs are made, as between tasks. */
  overlapsEffects = false;
  /** The first CPU. It lacks nothing, and so runs what other devices cannot. */
  readonly host: LocalDevice;
  /** Where an op runs if neither a scope nor an input says. */
  preferred: LogicalDevice;
  readonly directories: Directory[] = [];
  /** By the name of their op. */
  readonly effectHandlers = new Map<string, EffectHandler>();
  private hasUsedDirectory = false;
  private readonly custom: DeviceDescription[] = [];
  private readonly opened = new Map<string, LogicalDevice>();
  private readonly opening = new Map<string, Promise<LocalDevice>>();
  private readonly found = new Map<Backend, Promise<Offer[] | Absence>>();
  /** What `GPU:n` has been found to mean. */
  private readonly aliases = new Map<string, LocalDevice>();

  constructor(
    plans: PlanCache,
    private readonly backends: readonly Backend[] = [],
  ) {
    this.host = this.preferred = new LocalDevice(plans);
    this.opened.set(this.host.name, this.host);
  }

  /** Until a second device has been opened, there is nothing to place. */
  get hasSeveral(): boolean {
    return this.opened.size > 1 || this.hasUsedDirectory;
  }

  get kernelsCompiled(): number {
    return this.localDevices.reduce((sum, { device }) => sum + device.kernelsCompiled, 0);
  }

  get plansMade(): number {
    return this.localDevices.reduce((sum, { plans }) => sum + plans.made, 0);
  }

  private get localDevices(): LocalDevice[] {
    return [...this.opened.values()].filter((device) => device instanceof LocalDevice);
  }

  /** Registers a custom device. */
  add(device: Delegate): void {
    const { name } = device;
    const [type] = shortName(name).split(":");
    this.opened.set(name, device);
    this.custom.push({ name, type, byNameOnly: "a custom device", details: {} });
  }

  /** For a full name that `resolve` has given. */
  get(name: string): LogicalDevice {
    const device = this.find(name);
    if (device) return device;
    throw new StatusError("NOT_FOUND", `${quote(name)} is not the full name of an open device`);
  }

  /** Takes a name as a user writes it. Gives a promise only if it must look for the device. */
  resolve(given: unknown): LogicalDevice | Promise<LogicalDevice> {
    const misnamed = () =>
      invalid(`a device is named as in "CPU:0" or "GPU:0", got ${quote(given)}`);
    if (typeof given !== "string") throw misnamed();
    const exact = this.find(given);
    if (exact) return exact;
    for (const directory of this.directories) {
      const finding = directory.resolve(given.trim());
      if (finding) return finding.then((device) => this.noteUse(device));
    }
    const [task = ownTask(), rest] = splitTask(given.trim());
    if (task !== ownTask())
      throw new StatusError("NOT_FOUND", `there is no task ${task}: this server is in no cluster`);
    if (rest === "" && given.trim() !== "") return this.preferred;
    const parts = namePattern.exec(rest);
    if (!parts) throw misnamed();
    const [type, index] = [parts[1].toUpperCase(), Number(parts[2] ?? 0)];
    const known = this.opened.get(deviceName(type, index)) ?? this.aliases.get(`${type}:${index}`);
    return known ?? this.search(type, index);
  }

  /** This task's own devices, and why it has no others. */
  async surveyTask(): Promise<Survey> {
    const { offers, absent } = await this.offers();
    const devices = [this.host.device, ...offers].map(({ description }) => description);
    return { devices: [...devices, ...this.custom], absent };
  }

  /** With the devices of other tasks. */
  async survey(): Promise<Survey> {
    const listings = this.directories.map((directory) => directory.list?.() ?? []);
    const [{ devices, absent }, ...others] = await Promise.all([this.surveyTask(), ...listings]);
    const taskOf = ({ name }: DeviceDescription) => splitTask(name)[0] as number;
    return { devices: devices.concat(...others).sort((a, b) => taskOf(a) - taskOf(b)), absent };
  }

  /** The tensor memory in use on a device of this task that has memory of its own. */
  bytesInUse(name: string): number {
    const device = this.opened.get(name);
    return device instanceof LocalDevice ? (device.memory?.used ?? 0) : 0;
  }

  find(name: string): LogicalDevice | undefined {
    let device = this.opened.get(name);
    if (this.hasUsedDirectory)
      for (const directory of this.directories) device ??= directory.get(name);
    return device;
  }

  private noteUse(device: LogicalDevice): LogicalDevice {
    this.hasUsedDirectory = true;
    return device;
  }

  private async search(type: string, index: number): Promise<LocalDevice> {
    const name = `${type}:${index}`;
    const { offers, absent } = await this.offers(type === "GPU" ? undefined : type);
    const gpus = offers.filter(({ description: d }) => d.type !== "CPU" && !d.byNameOnly);
    const offer =
      type === "GPU" ? gpus[index] : offers.find((o) => shortName(o.description.name) === name);
    if (!offer) {
      const { devices } = await this.surveyTask();
      const listed = devices.map(
        (d) => shortName(d.name) + (d.byNameOnly ? ` (by this name only: ${d.byNameOnly})` : ""),
      );
      const reasons = absent.map((absence) => `; ${absence.type} is absent: ${absence.reason}`);
      const message = `there is no device '${name}'; the server has ${listed.join(", ")}`;
      throw new StatusError("NOT_FOUND", message + reasons.join(""));
    }
    const target = await this.open(offer);
    this.aliases.set(name, target);
    return target;
  }

  private open(offer: Offer): Promise<LocalDevice> {
    const { name } = offer.description;
    const attempt = async () => {
      try {
        const target = new LocalDevice(this.host.plans.sibling(await offer.open()));
        this.opened.set(name, target);
        return target;
      } catch (error) {
        this.opening.delete(name);
        const message = `cannot open ${shortName(name)}: ${asStatus(error).message}`;
        throw new StatusError("UNAVAILABLE", message);
      }
    };
    const opening = this.opening.get(name) ?? Promise.resolve().then(attempt);
    this.opening.set(name, opening);
    return opening;
  }

  private async offers(type?: string): Promise<{ offers: Offer[]; absent: Absence[] }> {
    const asked = this.backends.filter((backend) => type === undefined || backend.type === type);
    const answers = await Promise.all(asked.map((backend) => this.ask(backend)));
    return {
      offers: answers.flatMap((answer) => (Array.isArray(answer) ? answer : [])),
      absent: answers.flatMap((answer) => (Array.isArray(answer) ? [] : [answer])),
    };
  }

  private ask(backend: Backend): Promise<Offer[] | Absence> {
    const absence = (error: unknown) => ({ type: backend.type, reason: asStatus(error).message });
    const answer = this.found.get(backend) ?? backend.find().catch(absence);
    this.found.set(backend, answer);
    return answer;
  }
}
