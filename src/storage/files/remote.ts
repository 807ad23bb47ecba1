/** What the file systems that speak HTTP share. */

import { type StatusCode, StatusError } from "../../core/status.ts";

export const changedWhileRead = (): StatusError =>
  new StatusError("UNAVAILABLE", "it was replaced while it was read; try again");

export function errorOfStatus(status: number | undefined, detail: string): StatusError {
  if (status === 412) return changedWhileRead();
  const codes: Readonly<Record<number, StatusCode>> = {
    400: "INVALID_ARGUMENT",
    401: "PERMISSION_DENIED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    507: "RESOURCE_EXHAUSTED",
  };
  return new StatusError(codes[status ?? 0] ?? "UNAVAILABLE", detail);
}

export const rangeOf = (offset: number, { length }: Uint8Array): string =>
  `bytes=${offset}-${offset + length - 1}`;

export async function fillFrom(body: AsyncIterable<Uint8Array>, into: Uint8Array): Promise<void> {
  let filled = 0;
  for await (const chunk of body) {
    if (filled + chunk.length > into.length)
      throw new StatusError(
        "UNAVAILABLE",
        "its server sent more than the range that was asked for",
      );
    into.set(chunk, filled);
    filled += chunk.length;
  }
  if (filled < into.length)
    throw new StatusError("UNAVAILABLE", "its server sent only a part of it");
}
