import { contains } from '../../../base/paths.ts';
import { isThisHost, parseHostPort } from '../../../net/hosts.ts';
import { forbidden } from '../refusal.ts';

const REGISTRY = '(?:localhost|[a-z0-9][a-z0-9-]*(?:\\.[a-z0-9-]+)+|[a-z0-9][a-z0-9-]*(?=:))(?::\\d{1,5})?';
const SEGMENT = '[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*';
const NAME = `(?:(${REGISTRY})/)?(${SEGMENT}(?:/${SEGMENT})*)(:\\w[\\w.-]{0,127})?`;

/** Nothing that passes can be read as a flag, and behind `docker://` nothing can be read as a path. */
export const TAG = new RegExp(`^${NAME}$`);
const REFERENCE = new RegExp(`^${NAME}(@sha256:[0-9a-f]{64})?$`);

export interface Reference {
  /** With the registry, and with a tag or a digest. */
  full: string;
  /** The registry and the path. */
  repository: string;
  /** A registry on this host is spoken to without TLS, as Docker does. */
  isLocal: boolean;
}

/** Completes an image's name as Docker does. */
export function parseReference(text: string): Reference | undefined {
  const [, registry = 'docker.io', path, tag, digest] = REFERENCE.exec(text) ?? [];
  if (path === undefined) return undefined;
  const repository = `${registry}/${registry === 'docker.io' && !path.includes('/') ? 'library/' : ''}${path}`;
  const isLocal = isThisHost(parseHostPort(registry)?.host ?? '');
  return { full: repository + (digest ?? tag ?? ':latest'), repository, isLocal };
}

export function allowedReference(text: string, allowed: string[]): Reference {
  const reference = parseReference(text);
  if (reference && allowed.some((prefix) => contains(prefix, reference.repository))) return reference;
  const named = reference?.full ?? JSON.stringify(text.slice(0, 200));
  const choice = allowed.length > 0 ? `Allowed: ${allowed.join(', ')}.` : 'None is allowed.';
  throw forbidden(`${named} is not in an allowed registry. ${choice} The user can add one with --allow-registry.`);
}
