import { createHash, timingSafeEqual } from 'node:crypto';

/** The body of a request to the gateway or to one of our servers. */
export const LARGEST_BODY = 1024 * 1024;

const hash = (text: string) => createHash('sha256').update(text).digest();

/** Returns a check of an Authorization header, which says what is wrong with it. It takes constant time. */
export function bearerCheck(token: string): (header: string | undefined) => string | undefined {
  const expected = hash(token);
  return (header) => {
    const given = /^Bearer +(\S+)$/i.exec(header ?? '')?.[1];
    if (given === undefined) return 'The request has no token. Send the header "Authorization: Bearer $API_TOKEN".';
    return timingSafeEqual(hash(given), expected) ? undefined : "The token is wrong. Send this run's API_TOKEN.";
  };
}
