import { isIP } from 'node:net';
import { getProxyForUrl } from 'proxy-from-env';
import { isWithin } from './addresses.ts';
import { bareHost, type HostPort, isThisHost } from './hosts.ts';

export type Target = Required<HostPort>;

/** For curl, Go and Python a name in NO_PROXY covers the names below it. The library takes it for that name alone. */
function withDomains(host: string): string[] {
  const labels = host.split('.');
  return isIP(bareHost(host)) ? [host] : labels.map((_, index) => labels.slice(index).join('.'));
}

/** The host's own proxy for this target, by HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY. */
export function proxyFor({ host, port }: Target, scheme: 'http' | 'https'): URL | undefined {
  const proxyOf = (name: string) => getProxyForUrl(`${scheme}://${name}:${port}`);
  const named = proxyOf(host);
  if (!named || isThisHost(host) || !withDomains(host).every(proxyOf)) return undefined;
  const exempt = (process.env.no_proxy || process.env.NO_PROXY || '').split(/[\s,]+/);
  // The library knows no range of addresses.
  if (isWithin(exempt, bareHost(host))) return undefined;
  // The library assumes TLS for a proxy that is named without a scheme, which no other program does.
  const url = Object.values(process.env).includes(named) ? named : named.replace(/^https:/, 'http:');
  if (/^https?:/i.test(url) && URL.canParse(url)) return new URL(url);
  const variable = `${scheme.toUpperCase()}_PROXY`;
  throw new Error(`its proxy is not an HTTP one: set ${variable} to http://HOST:PORT, with a login's # or / as %XX`);
}

export type Scheme = 'http' | 'https';
