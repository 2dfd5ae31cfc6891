export interface HostPort {
  /** Lower case. An IPv6 address keeps its brackets. */
  host: string;
  port?: number;
}

const LOOPBACK_NAMES = ['localhost', '127.0.0.1', '[::1]', '0.0.0.0', '[::]'];

/** Names under which a URL or a guest means the host machine's own loopback. */
const THIS_HOST = [...LOOPBACK_NAMES, 'host.docker.internal', 'host.microsandbox.internal'];

/** Whether a program that dials it reaches a server that listens on localhost. */
export function isLocalhost(host: string): boolean {
  return LOOPBACK_NAMES.includes(host);
}

export function isLoopbackAddress(host: string): boolean {
  return /^127(\.\d+){3}$/.test(host);
}

/** Whether listening at it may need a privilege. */
export function isLowPort({ port = 0 }: HostPort): boolean {
  return port < 1024;
}

export function isThisHost(host: string): boolean {
  return THIS_HOST.includes(host);
}

/**
 * Reads HOST[:PORT], and gives an address its one spelling: 0x7f.1 is 127.0.0.1.
 * What passes is safe to write into a kit or a hosts file without quoting.
 */
export function parseHostPort(text: string): HostPort | undefined {
  const pattern = /^(\[[0-9a-f:.]+\]|(?:\*\.(?=.*\.))?[a-z0-9_][a-z0-9_-]*(?:\.[a-z0-9_-]+)*)(?::(\d{1,5}))?$/;
  const [, written, digits] = pattern.exec(text.toLowerCase()) ?? [];
  if (written === undefined) return undefined;
  const host = URL.canParse(`http://${written}`) ? new URL(`http://${written}`).hostname : written;
  if (digits === undefined) return { host };
  const port = Number(digits);
  return port >= 1 && port <= 65535 ? { host, port } : undefined;
}

/** For entries that were checked when they were written. */
export function parseHostPorts(entries: string[]): HostPort[] {
  return entries.flatMap((entry) => parseHostPort(entry) ?? []);
}

export function formatHostPort({ host, port }: HostPort): string {
  return port === undefined ? host : `${host}:${port}`;
}

export function urlHostPort(url: string): Required<HostPort> {
  const { hostname, port, protocol } = new URL(url);
  return { host: hostname, port: Number(port) || (['https:', 'wss:'].includes(protocol) ? 443 : 80) };
}

export function isWebUrl(text: string): boolean {
  if (!URL.canParse(text)) return false;
  const { protocol, host } = new URL(text);
  return (protocol === 'http:' || protocol === 'https:') && parseHostPort(host) !== undefined && !host.startsWith('*');
}

export function withBrackets(address: string): string {
  return address.includes(':') ? `[${address}]` : address;
}

/** Without the brackets of an IPv6 address. */
export function bareHost(host: string): string {
  return host.replace(/^\[|\]$/g, '');
}
