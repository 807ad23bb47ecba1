/** Asks Linux which user holds the other end of a TCP connection within this machine. */

import { existsSync, readFileSync } from "node:fs";
import { isIPv4, type Socket } from "node:net";
import koffi from "koffi";

interface End {
  /** Four bytes for IPv4, even if a socket writes it as `::ffff:127.0.0.1`. */
  readonly address: Buffer;
  readonly port: number;
}

interface Entry {
  readonly state: number;
  readonly uid: number;
  readonly inode: number;
}

// From <sys/socket.h>, <linux/netlink.h>, <linux/sock_diag.h> and <netinet/tcp.h>.
const [AF_INET, AF_INET6, AF_NETLINK, IPPROTO_TCP, TCP_LISTEN] = [2, 10, 16, 6, 10];
const [SOCK_DGRAM, SOCK_CLOEXEC, MSG_DONTWAIT] = [2, 0x80000, 0x40];
const [NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST] = [4, 20, 1];

function loadLibc() {
  const program = koffi.load(null);
  return {
    socket: program.func("int socket(int, int, int)"),
    send: program.func("long send(int, const void *, size_t, int)"),
    recv: program.func("long recv(int, void *, size_t, int)"),
    close: program.func("int close(int)"),
  };
}

/** Not loaded on import, since MPI must configure koffi before any library is. */
let libc: ReturnType<typeof loadLibc> | undefined;

const mappedPrefix = Buffer.from("00000000000000000000ffff", "hex");

function addressBytes(text: string): Buffer {
  const four = text.replace(/^::ffff:/, "");
  if (isIPv4(four)) return Buffer.from(four.split(".").map(Number));
  const [head, tail = []] = text.split("::").map((part) => (part ? part.split(":") : []));
  const groups = [...head, ...Array<string>(8 - head.length - tail.length).fill("0"), ...tail];
  return Buffer.from(groups.map((group) => group.padStart(4, "0")).join(""), "hex");
}

/** One lookup in the kernel's table, as sock_diag(7) lays it out. */
export function byNetlink(own: End, other: End): Entry | undefined {
  const request = Buffer.alloc(72);
  request.writeUInt32LE(request.length, 0);
  request.writeUInt16LE(SOCK_DIAG_BY_FAMILY, 4);
  request.writeUInt16LE(NLM_F_REQUEST, 6);
  request.set([own.address.length === 4 ? AF_INET : AF_INET6, IPPROTO_TCP], 16);
  request.writeUInt16BE(own.port, 24);
  request.writeUInt16BE(other.port, 26);
  request.set(own.address, 28);
  request.set(other.address, 44);
  // Any state, and no cookie.
  request.fill(0xff, 20, 24).fill(0xff, 64, 72);
  const reply = Buffer.alloc(1024);
  libc ??= loadLibc();
  const descriptor = libc.socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
  if (descriptor < 0) return undefined;
  libc.send(descriptor, request, request.length, 0);
  const length = libc.recv(descriptor, reply, reply.length, MSG_DONTWAIT);
  libc.close(descriptor);
  if (length < 88 || reply.readUInt16LE(4) !== SOCK_DIAG_BY_FAMILY) return undefined;
  return { state: reply[17], uid: reply.readUInt32LE(80), inode: reply.readUInt32LE(84) };
}

/** For sandboxes and kernels that lack sock_diag. It reads every socket's line. */
export function byTable(own: End, other: End): Entry | undefined {
  for (const [path, prefix] of [
    ["/proc/net/tcp", Buffer.alloc(0)],
    ["/proc/net/tcp6", own.address.length === 4 ? mappedPrefix : Buffer.alloc(0)],
  ] as const) {
    const spelled = ({ address, port }: End) =>
      `${Buffer.concat([prefix, address]).swap32().toString("hex")}:${port.toString(16).padStart(4, "0")}`;
    const ends = `: ${spelled(own)} ${spelled(other)} `.toUpperCase();
    const lines = existsSync(path) ? readFileSync(path, "latin1").split("\n") : [];
    const fields = lines
      .find((line) => line.includes(ends))
      ?.trim()
      .split(/\s+/);
    if (fields)
      return { state: Number(`0x${fields[3]}`), uid: Number(fields[7]), inode: Number(fields[9]) };
  }
  return undefined;
}

/** Undefined if no process of this machine holds the other end. */
export function userAt(socket: Socket, lookups = [byNetlink, byTable]): number | undefined {
  const { remoteAddress, remotePort, localAddress, localPort } = socket;
  if (!remoteAddress || !remotePort || !localAddress || !localPort) return undefined;
  const peer = { address: addressBytes(remoteAddress), port: remotePort };
  const server = { address: addressBytes(localAddress), port: localPort };
  for (const lookup of lookups) {
    const entry = lookup(peer, server);
    // A closed socket shows as root's, and for one that has gone the kernel offers a listener.
    if (entry) return entry.inode !== 0 && entry.state !== TCP_LISTEN ? entry.uid : undefined;
  }
  return undefined;
}
