/** `mem://`: files that last as long as the server, and count against its memory limits. */

import { Counted } from "../../core/counted.ts";
import { StatusError } from "../../core/status.ts";
import type { MemoryAccount } from "../../runtime/memory-account.ts";
import {
  type FileFacts,
  type FileReader,
  type FileSystem,
  type FileWriter,
  folder,
} from "./file-system.ts";

const pageBytes = 1 << 16;

/** Whole pages are charged, which also bounds the number of files. */
class MemoryFile extends Counted {
  private static made = 0;
  readonly signature = `${MemoryFile.made++}`;
  size = 0;
  private readonly pages: Uint8Array[] = [];

  constructor(private readonly account: MemoryAccount) {
    super();
    this.addPage();
  }

  append(bytes: Uint8Array): void {
    while (this.pages.length * pageBytes < this.size + bytes.length) this.addPage();
    for (const [part, at] of this.parts(this.size, bytes.length))
      part.set(bytes.subarray(at, at + part.length));
    this.size += bytes.length;
  }

  *parts(offset: number, length: number): Generator<[part: Uint8Array, at: number]> {
    for (let at = 0; at < length; ) {
      const start = (offset + at) % pageBytes;
      const part = this.pages[(offset + at - start) / pageBytes].subarray(
        start,
        start + length - at,
      );
      yield [part, at];
      at += part.length;
    }
  }

  protected override dispose(): void {
    this.account.refund(this.pages.length * pageBytes);
  }

  private addPage(): void {
    this.account.charge(pageBytes);
    this.pages.push(new Uint8Array(pageBytes));
  }
}

export class MemoryFileSystem implements FileSystem {
  readonly isPrivate = true;
  private readonly files = new Map<string, MemoryFile>();

  constructor(private readonly account: MemoryAccount) {}

  async stat(path: string): Promise<FileFacts | null> {
    const file = this.files.get(path);
    if (file) return { kind: "file", size: file.size, signature: file.signature };
    return (await this.list(path)).length > 0 ? folder : null;
  }

  async open(path: string): Promise<FileReader> {
    const file = this.find(path).retain();
    return {
      size: file.size,
      signature: file.signature,
      async read(offset, into) {
        for (const [part, at] of file.parts(offset, into.length)) into.set(part, at);
      },
      close: async () => file.release(),
    };
  }

  async list(path: string): Promise<string[]> {
    const prefix = path && `${path}/`;
    const inside = [...this.files.keys()].filter((name) => name.startsWith(prefix));
    return [...new Set(inside.map((name) => name.slice(prefix.length).split("/")[0]))];
  }

  async create(path: string): Promise<FileWriter> {
    const file = new MemoryFile(this.account);
    let isOwned = true;
    return {
      write: async (bytes) => file.append(bytes),
      commit: async () => {
        isOwned = false;
        this.put(path, file);
      },
      async abandon() {
        if (isOwned) file.release();
        isOwned = false;
      },
    };
  }

  async remove(path: string): Promise<void> {
    this.files.get(path)?.release();
    this.files.delete(path);
  }

  async rename(from: string, to: string): Promise<void> {
    const file = this.find(from);
    this.files.delete(from);
    this.put(to, file);
  }

  private put(path: string, file: MemoryFile): void {
    this.files.get(path)?.release();
    this.files.set(path, file);
  }

  private find(path: string): MemoryFile {
    const file = this.files.get(path);
    if (!file) throw new StatusError("NOT_FOUND", "it does not exist");
    return file;
  }
}
