import { once } from 'node:events';
import { isIP, type Socket } from 'node:net';
import type { SecureContext } from 'node:tls';
import { getProxyForUrl } from 'proxy-from-env';
import { bareHost, formatHostPort, type HostPort, isThisHost, urlHostPort } from '../base/hosts.ts';
import { formatDuration, within } from '../base/time.ts';
import { proxyLogin, requestTunnel } from '../guest/dial.ts';
import { readingOn } from '../guest/streams.ts';
import { connectDirectly, isWithin } from './addresses.ts';
import { hostCertificates } from './trust.ts';

/** Longer, so that the proxy can say why its own dial failed. */
const PROXY_ANSWER_MS = 120_000;

export type Target = Required<HostPort>;

/** For curl, Go and Python a name in NO_PROXY covers the names below it. The library takes it for that name alone. */
function withDomains(host: string): string[] {
  const labels = host.split('.');
  return isIP(bareHost(host)) ? [host] : labels.map((_, index) => labels.slice(index).join('.'));
}

/** The host's own proxy for this target, by HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY. */
export function proxyFor({ host, port }: Target, scheme: 'http' | 'https'): URL | undefined {
  const exempt = (process.env.no_proxy || process.env.NO_PROXY || '').split(/[\s,]+/);
  // The library knows no range of addresses.
  if (isThisHost(host) || isWithin(exempt, bareHost(host))) return undefined;
  const answers = withDomains(host).map((name) => getProxyForUrl(`${scheme}://${name}:${port}`));
  const [named = ''] = answers;
  if (answers.includes('')) return undefined;
  // The library assumes TLS for a proxy that is named without a scheme, which no other program does.
  const url = Object.values(process.env).includes(named) ? named : named.replace(/^https:/, 'http:');
  if (/^https?:/i.test(url) && URL.canParse(url)) return new URL(url);
  const variable = `${scheme.toUpperCase()}_PROXY`;
  throw new Error(`its proxy is not an HTTP one: set ${variable} to http://HOST:PORT, with a login's # or / as %XX`);
}

let trusted: SecureContext | undefined;

/** Starts TLS as a client that trusts what the host trusts. */
export async function secure(socket: Socket, host: string): Promise<Socket> {
  const tls = await import('node:tls');
  const name = bareHost(host);
  trusted ??= tls.createSecureContext({ ca: [...new Set([...tls.rootCertificates, ...hostCertificates()])] });
  const secured = tls.connect({
    socket,
    host: name,
    servername: isIP(name) ? undefined : name,
    secureContext: trusted,
  });
  await once(secured, 'secureConnect');
  return readingOn(secured).on('error', () => {});
}

export async function connectToProxy(proxy: URL): Promise<Socket> {
  const target = urlHostPort(proxy.href);
  const socket = await connectDirectly(target);
  return proxy.protocol === 'https:' ? secure(socket, target.host) : socket;
}

export async function tunnelThrough(proxy: URL, target: Target): Promise<Socket> {
  const socket = await connectToProxy(proxy);
  const tunnel = await within(PROXY_ANSWER_MS, requestTunnel(socket, formatHostPort(target), proxyLogin(proxy)));
  if (tunnel) return tunnel;
  socket.destroy();
  throw new Error(`the proxy gave no answer in ${formatDuration(PROXY_ANSWER_MS)}`);
}

/** For the launcher's own requests to a server that the operator named. */
export async function connectSecurely(target: Target): Promise<Socket> {
  const proxy = proxyFor(target, 'https');
  const socket = proxy ? await tunnelThrough(proxy, target) : await connectDirectly(target);
  return secure(socket, target.host);
}
