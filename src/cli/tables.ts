/** Text from a file, laid out for a terminal. */

/** A name comes from the file, and must not drive the terminal. */
export const printable = (name: string): string =>
  name.replace(/\p{Cc}/gu, (x) => `\\x${x.charCodeAt(0).toString(16).padStart(2, "0")}`);

const widestColumn = 100;

export function aligned(rows: readonly (readonly string[])[]): string[] {
  const widths: number[] = [];
  for (const row of rows)
    for (const [at, { length }] of row.entries())
      widths[at] = Math.min(Math.max(widths[at] ?? 0, length), widestColumn);
  return rows.map((row) =>
    row
      .map((cell, at) => cell.padEnd(widths[at]))
      .join("  ")
      .trimEnd(),
  );
}
