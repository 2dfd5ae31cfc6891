import type { IncomingHttpHeaders } from 'node:http';
import { KEY_WORD } from '../../base/redact.ts';
import { placeholderFor, readValue, type Secret } from '../../model/secrets.ts';

/** A server may show any other header to the guest, as in a log that it keeps. */
const CREDENTIAL_HEADER = /^authorization$|(^|-)(apikey|key|token|auth)$/;

export interface Swapped {
  headers: IncomingHttpHeaders;
  /** The names of the secrets that were put in. */
  used: string[];
  /** Each form in which one was sent. */
  sent: string[];
}

/** Puts the real values into a request's credential headers. `secrets` are those of its host. */
export function swapCredentials(headers: IncomingHttpHeaders, secrets: Secret[]): Swapped {
  const swapped: Swapped = { headers: { ...headers }, used: [], sent: [] };
  const real = (text: string) => {
    const secret = text === KEY_WORD ? secrets[0] : secrets.find((each) => placeholderFor(each) === text);
    if (!secret) return text;
    const value = readValue(secret);
    swapped.used.push(secret.name);
    swapped.sent.push(value);
    return value;
  };
  const realLogin = (encoded: string) => {
    const [user = '', ...rest] = Buffer.from(encoded, 'base64').toString().split(':');
    const password = rest.join(':');
    const [before, withPassword] = [`${user}:${password}`, real(password)];
    // A user who happens to be called by our word is no placeholder.
    const login =
      withPassword === password && user !== KEY_WORD ? `${real(user)}:${password}` : `${user}:${withPassword}`;
    if (login === before) return encoded;
    swapped.sent.push(Buffer.from(login).toString('base64'));
    return Buffer.from(login).toString('base64');
  };
  const takesOne = (name: string) => CREDENTIAL_HEADER.test(name) || secrets.some(({ header }) => header === name);
  for (const name of Object.keys(headers).filter(takesOne)) {
    const [, scheme = '', credential] = /^(\w+ +)?(\S+)$/.exec(String(headers[name] ?? '')) ?? [];
    if (credential !== undefined)
      swapped.headers[name] = scheme + (/^basic /i.test(scheme) ? realLogin(credential) : real(credential));
  }
  return swapped;
}
