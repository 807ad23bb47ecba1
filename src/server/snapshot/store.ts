/** A tenant's snapshots, which lie beside its published functions. Each is removed as it is read. */

import type { FastifyBaseLogger } from "fastify";
import { asStatus, type StatusError } from "../../core/status.ts";
import type { EagerContext } from "../../runtime/eager-context.ts";
import { EagerVariable, Handle } from "../../runtime/handle.ts";
import type { OpenFile } from "../../storage/files/file.ts";
import type { Volume } from "../../storage/files/volume.ts";
import type { Lease, SessionSettings } from "../session/lease.ts";
import type { Session } from "../session/session.ts";
import { SessionState } from "../session/state.ts";
import type { Tenant } from "../tenants/tenant.ts";
import { SessionLost } from "../wire/errors.ts";
import type { NamesHeader } from "./format.ts";
import { isPassing, SnapshotReader } from "./reader.ts";
import { readSession, writeSession } from "./session.ts";
import { SnapshotWriter } from "./writer.ts";

const home = ".tensorwire/snapshots";
const namesFile = `${home}/named.twss`;
/** A session's is named by when its lease runs out, in seconds since 1970, and by its id. */
const sessionFile = /^(\d+)\.([0-9a-f-]+)\.twss$/;

export class Snapshots {
  private readonly files: Volume;
  private namesRead: Promise<void> | undefined;

  constructor(
    private readonly tenant: Tenant,
    private readonly newContext: () => EagerContext,
    private readonly log: FastifyBaseLogger,
  ) {
    this.files = tenant.functions.files;
    tenant.names.load = () => {
      this.namesRead ??= this.readNames().catch((error) => {
        this.namesRead = undefined;
        throw error;
      });
      return this.namesRead;
    };
    this.listed().catch(() => {});
  }

  /** Gives where it went. */
  async save(lease: Lease): Promise<string> {
    const expiry = Math.ceil(Date.now() / 1000 + lease.settings.leaseSeconds);
    const uri = `${home}/${expiry}.${lease.id}.twss`;
    await this.files.writing(uri, (write) => writeSession(lease, write));
    return uri;
  }

  remove(uri: string): Promise<void> {
    return this.files.remove(uri).catch((err) => this.log.warn({ err }, "a snapshot stays"));
  }

  /** False if there is none. If it fails, the caller must close the session that it opened. */
  async restore(id: string, open: (settings: SessionSettings) => Session): Promise<boolean> {
    const uri = (await this.listed()).get(id);
    if (uri === undefined) return false;
    await this.tenant.names.load();
    const damage = await this.consume(uri, (file) => readSession(file, id, open));
    if (!damage) return true;
    const problem = `the server has restarted, and the session's snapshot is damaged (${damage.message})`;
    throw new SessionLost(`${problem}; open a new one`, "restarted");
  }

  async saveNames(): Promise<void> {
    const { byName } = this.tenant.names;
    if (byName.size === 0) return;
    const context = this.newContext();
    const writer = new SnapshotWriter(context);
    const names: NamesHeader["names"] = [...byName].map(([name, { members, nesting }]) => [
      name,
      nesting,
      [...members].map(([path, member]) => [path, writer.numberOf(member)]),
    ]);
    await this.files.writing(namesFile, (write) => writer.write(write, { names }));
  }

  private async readNames(): Promise<void> {
    const { files, tenant } = this;
    // Storage that cannot be listed could not have been written either.
    const found = await files
      .probe(namesFile)
      .catch((error) => (isPassing(error) ? Promise.reject(error) : null));
    if (!found) return;
    const state = new SessionState(this.newContext(), tenant);
    const keepAll = ({ names }: NamesHeader, reader: SnapshotReader) => {
      for (const [name, nesting, paths] of names) {
        const members = paths.map(([path, number]) => {
          const member = reader.at(number);
          return [
            `${path}`,
            member instanceof EagerVariable ? member : reader.get(number, Handle),
          ] as const;
        });
        tenant.names.keep(`${name}`, { members: new Map(members), nesting: `${nesting}` }, true);
      }
    };
    const read = (file: OpenFile) => SnapshotReader.reading(file, () => state, keepAll);
    const damage = await this.consume(namesFile, read).finally(() => state.close());
    if (damage) for (const name of [...tenant.names.byName.keys()]) tenant.names.forget(name);
  }

  /** Gives the damage, if there is any. */
  private async consume(
    uri: string,
    read: (file: OpenFile) => Promise<void>,
  ): Promise<StatusError | undefined> {
    const damage = await this.files.reading(uri, read).then(() => undefined, asStatus);
    if (damage && isPassing(damage)) throw damage;
    if (damage) this.log.error({ err: damage.cause ?? damage }, "a snapshot is damaged");
    // Were it read again after a crash, a client would go back in time.
    await this.remove(uri);
    return damage;
  }

  /** By id. It removes those whose leases have run out. */
  private async listed(): Promise<Map<string, string>> {
    const names = await this.files
      .list(home)
      .catch((error) => (isPassing(error) ? Promise.reject(error) : []));
    const found = new Map<string, string>();
    for (const name of names) {
      const [, expiry, id] = sessionFile.exec(name) ?? [];
      if (Number(expiry) < Date.now() / 1000) await this.remove(`${home}/${name}`);
      else if (id) found.set(id, `${home}/${name}`);
    }
    return found;
  }
}
