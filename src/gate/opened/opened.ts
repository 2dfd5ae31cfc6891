import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { Agent } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { TLSSocket } from 'node:tls';
import { errorCode } from '../../base/failure.ts';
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

/** Why a program may have broken off the handshake, by OpenSSL's code. Most programs blame the server. */
function adviceFor(code: string, name: string): string | undefined {
  const where = `where the gate opens TLS to put in ${name}`;
  if (/ALERT_(UNKNOWN_CA|BAD_CERTIFICATE|CERTIFICATE_UNKNOWN)/.test(code)) {
    return `a program refused the gate's certificate, ${where}. Have it trust the file that \`SSL_CERT_FILE\` names, or for Java the store that \`JAVA_TOOL_OPTIONS\` names.`;
  }
  if (!code.includes('NO_APPLICATION_PROTOCOL')) return undefined;
  return `a program asked for HTTP/2 alone, ${where}. Have it use HTTP/1.1, or give it the real value with --expose or --env.`;
}

function openTls(guest: Duplex, certificate: Certificate, gate: Gate, names: string[]): TLSSocket {
  const socket = new TLSSocket(guest as Socket, { isServer: true, ...certificate, ALPNProtocols: ['http/1.1'] });
  return socket.on('error', (error) => {
    const advice = adviceFor(errorCode(error) ?? '', names.join(' and '));
    if (advice) gate.advise(advice);
  });
}

function serve(socket: TLSSocket, handle: (incoming: IncomingMessage, response: ServerResponse) => Promise<void>) {
  const server = createRelayServer((incoming, response) => {
    handle(incoming, response).catch((error) => refuse(response, refusalOf(error)));
  });
  server.emit('connection', socket);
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
  const secured = openTls(
    guest,
    certificate,
    gate,
    secrets.map(({ name }) => name),
  );
  const server = serve(secured, (incoming, response) => passRequest(passage, incoming, response));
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
  const secured = openTls(guest, certificate, gate, [usai.key.name]);
  serve(secured, (incoming, response) => translate({ ...usai, gate, agent, stateDir }, incoming, response));
}
