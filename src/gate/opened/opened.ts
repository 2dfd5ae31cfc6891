import { type EventEmitter, once } from 'node:events';
import { Agent, type IncomingMessage, type ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { TLSSocket } from 'node:tls';
import { errorCode } from '../../base/failure.ts';
import { urlHostPort } from '../../base/hosts.ts';
import { PROBE_MS } from '../../guest/connect.ts';
import { createRelayServer } from '../../guest/http.ts';
import { type Certificate, certificateFor } from '../certificate.ts';
import type { Gate } from '../gate.ts';
import { NO_WEBSOCKET, openForRequests, RefusalError, refusalOf, refuse } from '../relay.ts';
import type { UsaiPlan } from '../rules.ts';
import type { Target } from '../upstream.ts';
import { type Passage, passRequest, passUpgrade } from './pass.ts';

/* The hosts whose TLS the gate opens: those that have a secret, and those whose API it plays for USAi. */

export interface Opening extends Omit<Passage, 'agent'> {
  authority: Certificate;
  stateDir: string;
  /** Set if the target is a vendor whose API the gate plays. */
  usai?: UsaiPlan;
}

const TLS_HANDSHAKE = 0x16;

/** Keeps verified connections to one server, each of which the gate has judged and logged. */
function agentFor(gate: Gate, target: Target, isOwn = false): Agent {
  const agent = new Agent({ keepAlive: true, keepAliveMsecs: PROBE_MS });
  agent.createConnection = (_options, done) =>
    void openForRequests(gate, target, 'https', isOwn).then(
      ({ socket }) => done?.(null, socket),
      (error) => done?.(error, undefined as never),
    );
  return agent;
}

/** Why a program may have broken off the handshake, by OpenSSL's code. Most programs blame the server. */
function adviceFor(code: string, name: string): string | undefined {
  const where = `where the gate opens TLS to put in ${name}`;
  if (/ALERT_(UNKNOWN_CA|BAD_CERTIFICATE|CERTIFICATE_UNKNOWN)/.test(code)) {
    return `a program refused the gate's certificate, ${where}. Have it trust the file that \`SSL_CERT_FILE\` names, or for Java the store that \`JAVA_TOOL_OPTIONS\` names.`;
  }
  if (!code.includes('NO_APPLICATION_PROTOCOL')) return undefined;
  return `a program asked for HTTP/2 alone, ${where}. Have it use HTTP/1.1, or give it the real value with --expose or --env.`;
}

function openTls(guest: Duplex, certificate: Certificate, { gate, secrets, usai }: Opening): TLSSocket {
  const names = (usai ? [usai.key] : secrets).map(({ name }) => name).join(' and ');
  const socket = new TLSSocket(guest as Socket, { isServer: true, ...certificate, ALPNProtocols: ['http/1.1'] });
  return socket.on('error', (error) => {
    const advice = adviceFor(errorCode(error) ?? '', names);
    if (advice) gate.advise(advice);
  });
}

/** Its connections to the real server end with `user`, or with a request that is still going out. */
function passageFor(opening: Opening, user: EventEmitter): Passage & Opening {
  const { gate, target, usai } = opening;
  const agent = usai ? agentFor(gate, urlHostPort(usai.url), true) : agentFor(gate, target);
  user.once('close', () => {
    agent.maxFreeSockets = 0;
    for (const idle of Object.values(agent.freeSockets).flat()) idle?.destroy();
  });
  return { ...opening, agent };
}

async function answer(passage: Passage & Opening, incoming: IncomingMessage, response: ServerResponse): Promise<void> {
  const { usai, gate, agent, stateDir } = passage;
  if (!usai) return passRequest(passage, incoming, response);
  const { translate } = await import('../usai/translate.ts');
  return translate({ ...usai, gate, agent, stateDir }, incoming, response);
}

/** For an `https://` request that a program has sent to the gate as it is, with no tunnel. */
export async function serveRequest(
  opening: Opening,
  incoming: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  if (!response.destroyed) await answer(passageFor(opening, response), incoming, response);
}

/** The same for a `wss://` one. */
export async function serveWebSocket(opening: Opening, incoming: IncomingMessage, guest: Duplex): Promise<void> {
  if (opening.usai) throw new RefusalError(NO_WEBSOCKET);
  if (!guest.destroyed) await passUpgrade(passageFor(opening, guest), incoming, guest);
}

async function beginsWithTls(guest: Duplex): Promise<boolean> {
  await once(guest, 'readable');
  const first: Buffer | null = guest.read();
  if (first) guest.unshift(first);
  return first?.[0] === TLS_HANDSHAKE;
}

/** `accept` tells the guest that its tunnel is open, and returns the guest's side. */
export async function serveTunnel(opening: Opening, accept: () => Duplex | undefined): Promise<void> {
  const { gate, target, secrets, authority, stateDir, usai } = opening;
  const isNamed = usai !== undefined || secrets.some(({ hosts }) => hosts.some((host) => host.startsWith(target.host)));
  const certificate = await certificateFor(stateDir, authority, target.host, isNamed);
  const guest = accept();
  if (!guest) return;
  if (!usai && !(await beginsWithTls(guest))) {
    // What is in the clear gets no secret, and goes as it would without one.
    const opened = await gate.open(target);
    return 'status' in opened ? void guest.destroy() : gate.join(guest, opened.socket);
  }
  const passage = passageFor(opening, guest);
  const server = createRelayServer((incoming, response) => {
    answer(passage, incoming, response).catch((error) => refuse(response, refusalOf(error)));
  });
  if (!usai) {
    server.on('upgrade', (incoming, socket) => {
      socket.on('error', () => {});
      passUpgrade(passage, incoming, socket).catch(() => socket.destroy());
    });
  }
  server.emit('connection', openTls(guest, certificate, opening));
}
