import { once } from 'node:events';
import { isIP, type Socket } from 'node:net';
import { connect, createSecureContext, rootCertificates, type SecureContext } from 'node:tls';
import { passOver } from '../protocol/debug.ts';
import { certificatesIn, hostCertificates } from './host-trust.ts';
import { bareHost } from './hosts.ts';
import { readingOn } from './streams.ts';

const contexts = new Map<string, SecureContext>();

/** Starts TLS as a client that trusts what the host trusts, and the authorities in `files`. */
export async function secure(
  socket: Socket,
  host: string,
  files: string[] = [],
  signal?: AbortSignal,
): Promise<Socket> {
  const name = bareHost(host);
  const key = files.join('\0');
  const trusted =
    contexts.get(key) ??
    createSecureContext({ ca: [...new Set([...rootCertificates, ...hostCertificates(), ...certificatesIn(files)])] });
  contexts.set(key, trusted);
  const secured = connect({
    socket,
    host: name,
    servername: isIP(name) ? undefined : name,
    secureContext: trusted,
  });
  try {
    await once(secured, 'secureConnect', { signal });
  } catch (error) {
    secured.on('error', passOver('a TLS connection')).destroy();
    throw error;
  }
  return readingOn(secured).on('error', passOver('a TLS connection'));
}
