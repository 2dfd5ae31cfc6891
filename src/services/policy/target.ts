const LONGEST_PATH = 2048;

/** A request's target in its one normal form. */
export interface Target {
  /** Decoded, for matching. An encoded slash stays `%2F`. */
  path: string;
  query: URLSearchParams;
  /** What the service is sent, so that it sees the path that was judged. */
  forward: string;
}

function decode(segment: string): string | undefined {
  try {
    return decodeURIComponent(segment);
  } catch {
    return undefined;
  }
}

function encode(segment: string): string {
  return encodeURIComponent(segment).replace(/%(24|26|2B|2C|3A|3D|40)/g, decodeURIComponent);
}

/** Resolves dot segments, merges slashes and drops `;params`. Returns the reason instead if the target is refused. */
export function normalise(raw: string, allowEncodedSlash: boolean): Target | string {
  const [, rawPath = '', search = ''] = /^([^?]*)(.*)$/s.exec(raw) ?? [];
  if (!rawPath.startsWith('/')) return 'does not start with /';
  if (/[^!-~]/.test(raw)) return 'has a space, a control byte or unencoded non-ASCII text';
  if (raw.includes('#')) return 'has a fragment';
  if (rawPath.length > LONGEST_PATH) return `is longer than ${LONGEST_PATH} characters`;

  const segments: string[] = [];
  let endsInSlash = false;
  for (const piece of rawPath.split('/')) {
    const segment = decode(piece.replace(/;.*/, ''));
    if (segment === undefined) return 'has a malformed percent escape';
    if (/[\p{Cc}\\]/u.test(segment)) return 'has a control byte or a backslash';
    if (/%[\da-f]{2}/i.test(segment)) return 'is percent-encoded twice';
    if (segment.includes('/') && !allowEncodedSlash) return 'has an encoded slash';
    // A server that decodes the slash would then resolve these itself.
    if (segment.includes('/') && /(^|\/)\.{0,2}(\/|$)/.test(segment)) return 'hides a dot segment or a doubled slash';
    endsInSlash = ['', '.', '..'].includes(segment);
    if (segment === '..' && segments.pop() === undefined) return 'climbs above the root';
    if (!endsInSlash) segments.push(segment);
  }
  const join = (spell: (segment: string) => string) =>
    `/${[...segments.map(spell), ...(endsInSlash ? [''] : [])].join('/')}`;
  return {
    path: join((segment) => segment.replaceAll('/', '%2F')),
    query: new URLSearchParams(search),
    forward: join(encode) + search,
  };
}
