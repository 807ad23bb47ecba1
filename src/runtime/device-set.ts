/** A server's devices, by name. Nothing is looked for until someone asks, so startup stays quick. */

import { asStatus, invalid, quote, StatusError } from "../core/status.ts";
import { type Backend, type Offer, shortName } from "../devices/backend.ts";
import type { DeviceDescription } from "../devices/device.ts";
import type { PlanCache } from "./plan-cache.ts";
import { Site } from "./site.ts";

export interface Absence {
  readonly type: string;
  readonly reason: string;
}

export interface Survey {
  readonly devices: readonly DeviceDescription[];
  readonly absent: readonly Absence[];
}

const namePattern = /^(?:\/task:0)?(?:\/(?:device:)?)?([a-z][a-z0-9_]*)(?::(\d{1,6}))?$/i;

export class DeviceSet {
  /** The first CPU. It lacks nothing, and so runs what other devices cannot. */
  readonly host: Site;
  /** Where an op runs if neither a scope nor an input says. */
  preferred: Site;
  private readonly opened = new Map<string, Site>();
  private readonly opening = new Map<string, Promise<Site>>();
  private readonly found = new Map<Backend, Promise<Offer[] | Absence>>();
  /** What `GPU:n` has been found to mean. */
  private readonly aliases = new Map<string, Site>();

  constructor(
    plans: PlanCache,
    private readonly backends: readonly Backend[] = [],
  ) {
    this.host = this.preferred = new Site(plans);
    this.opened.set(this.host.name, this.host);
  }

  /** Until a second device has been opened, there is nothing to place. */
  get hasSeveral(): boolean {
    return this.opened.size > 1;
  }

  get kernelsCompiled(): number {
    return [...this.opened.values()].reduce((sum, { device }) => sum + device.kernelsCompiled, 0);
  }

  /** For a full name that `resolve` has given. */
  get(name: string): Site {
    return this.opened.get(name) as Site;
  }

  /** Takes a name as a user writes it. Gives a promise only if it must look for the device. */
  resolve(given: unknown): Site | Promise<Site> {
    const exact = this.opened.get(given as string);
    if (exact) return exact;
    const parts = typeof given === "string" && namePattern.exec(given.trim());
    if (!parts) throw invalid(`a device is named as in "CPU:0" or "GPU:0", got ${quote(given)}`);
    const [type, index] = [parts[1].toUpperCase(), Number(parts[2] ?? 0)];
    const name = `${type}:${index}`;
    if (name === shortName(this.host.name)) return this.host;
    return this.aliases.get(name) ?? this.search(type, index);
  }

  /** What the back ends of one type found or, by default, what all did. */
  async survey(type?: string): Promise<Survey> {
    const { offers, absent } = await this.offers(type);
    const devices = [this.host.device, ...offers].map(({ description }) => description);
    return { devices, absent };
  }

  /** The tensor memory in use on a device that has memory of its own. */
  bytesInUse(name: string): number {
    return this.opened.get(name)?.memory?.used ?? 0;
  }

  private async search(type: string, index: number): Promise<Site> {
    const name = `${type}:${index}`;
    const { offers, absent } = await this.offers(type === "GPU" ? undefined : type);
    const gpus = offers.filter(({ description: d }) => d.type !== "CPU" && !d.byNameOnly);
    const offer =
      type === "GPU" ? gpus[index] : offers.find((o) => shortName(o.description.name) === name);
    if (!offer) {
      const { devices } = await this.survey();
      const listed = devices.map(
        (d) => shortName(d.name) + (d.byNameOnly ? ` (by this name only: ${d.byNameOnly})` : ""),
      );
      const reasons = absent.map((absence) => `; ${absence.type} is absent: ${absence.reason}`);
      const message = `there is no device '${name}'; the server has ${listed.join(", ")}`;
      throw new StatusError("NOT_FOUND", message + reasons.join(""));
    }
    const site = await this.open(offer);
    this.aliases.set(name, site);
    return site;
  }

  private open(offer: Offer): Promise<Site> {
    const { name } = offer.description;
    const attempt = async () => {
      try {
        const site = new Site(this.host.plans.sibling(await offer.open()));
        this.opened.set(name, site);
        return site;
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
