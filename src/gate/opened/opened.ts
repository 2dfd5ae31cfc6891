import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { Agent } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { TLSSocket } from 'node:tls';
import { urlHostPort } from '../../base/hosts.ts';
import { createRelayServer } from '../../guest/http.ts';
import { joinStreams } from '../../guest/streams.ts';
import type { Certificate } from '../certificate.ts';
import type { Gate } from '../gate.ts';
import { RefusalError, refusalOf, refuse } from '../relay.ts';
import type { UsaiPlan } from '../rules.ts';
import type { Target } from '../upstream.ts';
import { secure } from '../upstream.ts';
import { type Passage, passRequest, passUpgrade } from './pass.ts';

/* The hosts whose TLS the gate opens: those that have a secret, and those whose API it plays for USAi. */

export { certificateFor } from '../certificate.ts';

const TLS_HANDSHAKE = 0x16;

/** Keeps verified connections to one server, each of which the gate has judged and logged. */
export function agentFor(gate: Gate, target: Target, isOwn = false): Agent {
  const connect = async () => {
    const opened = await gate.open(target, 'https', isOwn);
    if ('status' in opened) throw new RefusalError(opened);
    return secure(opened.socket, target.host);
  };
  const agent = new Agent({ keepAlive: true });
  agent.createConnection = (_options, done) =>
    void connect().then(
      (socket) => done?.(null, socket),
      (error) => done?.(error, undefined as never),
    );
  return agent;
}

function serve(
  guest: Duplex,
  certificate: Certificate,
  handle: (incoming: IncomingMessage, response: ServerResponse) => Promise<void>,
) {
  const server = createRelayServer((incoming, response) => {
    handle(incoming, response).catch((error) => refuse(response, refusalOf(error)));
  });
  server.emit(
    'connection',
    new TLSSocket(guest as Socket, { isServer: true, ...certificate, ALPNProtocols: ['http/1.1'] }),
  );
  return server;
}

export async function serveWithSecrets(
  guest: Duplex,
  certificate: Certificate,
  { gate, target, secrets }: Omit<Passage, 'agent'>,
): Promise<void> {
  await once(guest, 'readable');
  const first: Buffer | null = guest.read();
  if (first) guest.unshift(first);
  if (first?.[0] !== TLS_HANDSHAKE) {
    // What is in the clear gets no secret, and goes as it would without one.
    const opened = await gate.open(target);
    return 'status' in opened ? void guest.destroy() : joinStreams(guest, opened.socket);
  }
  const passage = { gate, target, secrets, agent: agentFor(gate, target) };
  guest.once('close', () => passage.agent.destroy());
  const server = serve(guest, certificate, (incoming, response) => passRequest(passage, incoming, response));
  server.on('upgrade', (incoming, socket) => {
    socket.on('error', () => {});
    passUpgrade(passage, incoming, socket).catch(() => socket.destroy());
  });
}

export async function serveAsVendor(
  guest: Duplex,
  certificate: Certificate,
  gate: Gate,
  usai: UsaiPlan,
  stateDir: string,
): Promise<void> {
  const { translate } = await import('../usai/translate.ts');
  const agent = agentFor(gate, urlHostPort(usai.url), true);
  guest.once('close', () => agent.destroy());
  serve(guest, certificate, (incoming, response) => translate({ ...usai, gate, agent, stateDir }, incoming, response));
}
