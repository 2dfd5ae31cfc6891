import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { MOST_NAMES, nameAddress, OWN_ADDRESS } from '../protocol/catch.ts';
import { passOver } from '../protocol/debug.ts';

/* The guest's DNS. It makes every address up and asks nobody, so a lookup carries nothing out. */

const NO_SUCH_NAME = 3;
const TTL_S = 60;

/** One job's names. Past the limit, the one that has been out of use for longest gives up its address. */
export class Names {
  readonly #slot: number;
  readonly #addresses = new Map<string, string>();
  readonly #names = new Map<string, string>();

  constructor(slot: number) {
    this.#slot = slot;
  }

  addressOf(name: string): string {
    const address = this.#addresses.get(name) ?? this.#freeAddress();
    // A Map keeps the order in which it was filled.
    this.#addresses.delete(name);
    this.#addresses.set(name, address);
    this.#names.set(address, name);
    return address;
  }

  nameAt(address: string): string | undefined {
    const name = this.#names.get(address);
    if (name !== undefined) this.addressOf(name);
    return name;
  }

  #freeAddress(): string {
    const [[oldest, address] = ['', '']] = this.#addresses;
    if (this.#addresses.size < MOST_NAMES) return nameAddress(this.#slot, this.#addresses.size + 1);
    this.#addresses.delete(oldest);
    return address;
  }
}

/** Tests use these names for a server that does not exist. */
function cannotExist(name: string): boolean {
  return !/^[\w.-]+$/.test(name) || /(^|\.)(invalid|arpa)$/.test(name);
}

async function answerTo(query: Buffer, names: Names): Promise<Buffer> {
  const dns = await import('dns-packet');
  const { id, questions = [] } = dns.decode(query);
  const { name = '', type } = questions[0] ?? {};
  const host = name.toLowerCase();
  const reply = { id, type: 'response' as const, questions: questions.slice(0, 1) };
  const flags = dns.RECURSION_DESIRED | dns.RECURSION_AVAILABLE;
  if (cannotExist(host)) return dns.encode({ ...reply, flags: flags | NO_SUCH_NAME });
  if (type !== 'A') return dns.encode({ ...reply, flags });
  const data = /(^|\.)localhost$/.test(host) ? '127.0.0.1' : names.addressOf(host);
  return dns.encode({ ...reply, flags, answers: [{ type, name, ttl: TTL_S, data }] });
}

export async function serveNames(port: number, names: Names): Promise<void> {
  const socket = createSocket('udp4').on('error', passOver("the guest's DNS"));
  socket.on('message', (query, from) =>
    answerTo(query, names).then((answer) => socket.send(answer, from.port, from.address), passOver('a DNS query')),
  );
  await once(socket.bind(port, OWN_ADDRESS), 'listening');
}
