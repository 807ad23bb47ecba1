/** Hands the client's commands to a session in this process, with nothing encoded between them. */

import { fromWire } from "#client/errors";
import type { Batch, Bytes, Link, Result, Upload } from "#client/wire/link";
import { HostTensor } from "../core/host-tensor.ts";
import { asStatus } from "../core/status.ts";
import { download, upload } from "../runtime/transfer.ts";
import type { Session } from "../server/session/session.ts";
import { preparedSlots } from "../server/session/state.ts";

/** The client knows one error class. */
export async function withClientErrors<T>(work: () => T | Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (error) {
    throw Object.assign(fromWire(asStatus(error)), { cause: error });
  }
}

function forClient(result: Result): Result {
  if (!(result.value instanceof HostTensor)) return result;
  const { dtype, shape, bytes } = result.value;
  return { at: result.at, value: { dtype, shape, data: bytes } };
}

export class LocalLink implements Link {
  readonly preparedSlots = preparedSlots;
  readonly roundTrips = 0;

  constructor(
    private readonly session: Session,
    private onClose?: () => void,
  ) {}

  run({ sequence, commands }: Batch): Promise<Result[]> {
    return withClientErrors(async () =>
      (await this.session.runBatch(sequence, commands)).map(forClient),
    );
  }

  upload({ id, dtype, shape, data, device }: Upload): Promise<void> {
    const { objects, eager } = this.session.state;
    return withClientErrors(async () => {
      const target = device === undefined ? undefined : await eager.devices.resolve(device);
      objects.bind(id, [upload(eager, new HostTensor(dtype, shape, data), target)]);
    });
  }

  download(id: number): Promise<Bytes> {
    const { state } = this.session;
    return withClientErrors(async () => {
      const tensor = state.currentValue(id);
      const { bytes } = await download(state.eager, tensor).finally(() => tensor.release());
      return new Uint8Array(bytes);
    });
  }

  cancel(sequence: number): Promise<void> {
    return withClientErrors(() => this.session.cancel(sequence));
  }

  async close(): Promise<void> {
    await this.session.close();
    this.onClose?.();
    this.onClose = undefined;
  }
}
