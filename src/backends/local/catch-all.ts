import { whichAll } from '../../base/paths.ts';
import { FIRST_PORT, NAME_RANGE, OWN_ADDRESS, SLOTS } from '../../protocol/catch.ts';
import { GUEST_PATH } from './system.ts';

/* Sets a sandbox's new network up as protocol/catch.ts describes. None of it leads anywhere but to a guest launcher. */

export interface CatchPrograms {
  nft: string;
  ip: string;
  setpriv: string;
}

/** They lie in sbin, which an ordinary user's PATH lacks. */
export function findCatchPrograms(): CatchPrograms | undefined {
  const [nft, ip, setpriv] = ['nft', 'ip', 'setpriv'].map(
    (name) => whichAll(name, `${process.env.PATH}:${GUEST_PATH.join(':')}`)[0],
  );
  return nft && ip && setpriv ? { nft, ip, setpriv } : undefined;
}

const WITH_PORT = '@th,0,32 & 0xffff | 0xf0000000';
const SLOTS_PORT = `@nh,144,16 & ${SLOTS - 1} | ${FIRST_PORT}`;

const RULES = `table ip agor_sandbox {
  chain own {
    type filter hook output priority -300
    ip daddr 127.0.0.0/8 notrack
  }
  chain destination {
    type nat hook output priority -100
    ip daddr ${OWN_ADDRESS} accept
    ip daddr ${NAME_RANGE} udp dport 53 dnat to ${OWN_ADDRESS} : ${SLOTS_PORT}
    udp dport 53 dnat to ${OWN_ADDRESS} : ${FIRST_PORT}
    ip daddr ${NAME_RANGE} meta l4proto tcp dnat to ${WITH_PORT} : ${SLOTS_PORT}
    meta l4proto tcp dnat to ${WITH_PORT} : ${FIRST_PORT}
  }
  chain source {
    type nat hook postrouting priority 100
    ct status dnat meta l4proto tcp snat to ct original ip daddr
  }
}`;

/** With an address of only one kind, glibc would stop giving the other for `localhost`. IPv6 may be off, so it is last. */
const ROUTES = `address add ${OWN_ADDRESS}/32 dev lo
route add local default dev lo src ${OWN_ADDRESS}
address add fd00:a905::1/128 dev lo nodad`;

const SCRIPT = `{ echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start; "$1" "$2" && echo "$4" | "$3" -batch -; } >/dev/null 2>&1 </dev/null
shift 4; exec "$@"`;

/**
 * Goes between bubblewrap's options for the network and the jail. The capability that it needs is gone before that is
 * built. If the kernel refuses, the guest launcher notices, and sets proxy variables.
 */
export function catchAll({ nft, ip, setpriv }: CatchPrograms, isRoot: boolean): string[] {
  const shell = ['--', '/bin/sh', '-c', SCRIPT, 'sh', nft, RULES, ip, ROUTES];
  return isRoot ? shell : ['--cap-add', 'CAP_NET_ADMIN', ...shell, setpriv, '--inh-caps', '-net_admin'];
}
