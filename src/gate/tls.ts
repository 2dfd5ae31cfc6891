import { once } from 'node:events';
import { isIP, type Socket } from 'node:net';
import { connect, createSecureContext, rootCertificates, type SecureContext } from 'node:tls';
import { bareHost } from '../base/hosts.ts';
import { readingOn } from '../guest/streams.ts';
import { hostCertificates } from './trust.ts';

let trusted: SecureContext | undefined;

/** Starts TLS as a client that trusts what the host trusts. */
export async function secure(socket: Socket, host: string): Promise<Socket> {
  const name = bareHost(host);
  trusted ??= createSecureContext({ ca: [...new Set([...rootCertificates, ...hostCertificates()])] });
  const secured = connect({
    socket,
    host: name,
    servername: isIP(name) ? undefined : name,
    secureContext: trusted,
  });
  await once(secured, 'secureConnect');
  return readingOn(secured).on('error', () => {});
}
