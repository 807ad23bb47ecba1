/** Tells the internet from the server's own machine and network, which a redirect must not reach. */

import dns from "node:dns";
import { BlockList, isIP, type LookupFunction } from "node:net";
import { StatusError } from "../../core/status.ts";

function blockListOf(subnets: readonly string[]): BlockList {
  const list = new BlockList();
  for (const [address, bits] of subnets.map((subnet) => subnet.split("/")))
    list.addSubnet(address, Number(bits), isIP(address) === 4 ? "ipv4" : "ipv6");
  return list;
}

/** From IANA's registries of special-purpose addresses, with multicast and Azure's host agent. */
const special = blockListOf([
  ...["0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16"],
  ...["172.16.0.0/12", "192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "192.168.0.0/16"],
  ...["198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "224.0.0.0/3", "168.63.129.16/32"],
  ...["2001::/23", "2001:db8::/32", "2002::/16", "3fff::/20"],
]);

/** The rest of IPv6 is local, or wraps an IPv4 address. */
const globalUnicast = blockListOf(["2000::/3"]);

export const isPublic = (address: string): boolean =>
  isIP(address) === 4
    ? !special.check(address, "ipv4")
    : globalUnicast.check(address, "ipv6") && !special.check(address, "ipv6");

export const privateRedirect = (): StatusError =>
  new StatusError(
    "PERMISSION_DENIED",
    "a redirect leads out of the storage root, to a private address; the root's redirects= can allow its origin",
  );

/** The socket connects to what was checked, so a name cannot change its address in between. */
export const publicLookup: LookupFunction = (name, options, done) =>
  dns.lookup(name, { ...options, all: true }, (error, found) => {
    const usable = found?.filter(({ address }) => isPublic(address));
    if (error || usable.length === 0) done(error ?? privateRedirect(), "");
    else if (options.all) done(null, usable);
    else done(null, usable[0].address, usable[0].family);
  });
