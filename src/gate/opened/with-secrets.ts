import { isDeepStrictEqual } from 'node:util';
import { parseTarget } from '../../model/rules.ts';
import { isBound, placeholderFor, readValue, type Secret } from '../../model/secrets.ts';
import { formatHostPort } from '../../net/hosts.ts';
import { endToEnd } from '../../net/http.ts';
import { type Changes, forwardRequest, forwardUpgrade } from '../forward.ts';
import type { Asked, Responder } from '../handler.ts';
import { RefusalError } from '../relay.ts';
import { maskAnswers } from './mask.ts';
import { swapCredentials } from './swap.ts';

/** The site that a request is for, where that is beyond doubt. */
function siteOf({ incoming, target, authority, path }: Asked) {
  const named = parseTarget(incoming.headers.host ?? '', target.port);
  // A server would answer TRACE with the key, and a whole URL could name another of its sites.
  const isTrace = /^TRAC[EK]$/.test(incoming.method ?? '');
  if (!isTrace && path.startsWith('/') && isDeepStrictEqual(parseTarget(authority, target.port), named)) return named;
  throw new RefusalError({
    status: 400,
    message: 'agor-sandbox: a host that has a secret takes no TRACE, and no URL of another site than Host names.',
  });
}

/** A server can have kept a key from an earlier request. One whose file cannot be read has not been sent. */
function readableValues(secrets: Secret[]): string[] {
  return secrets.flatMap((secret) => {
    try {
      return readValue(secret);
    } catch {
      return [];
    }
  });
}

function adviseOnUnreplaced({ gate, target }: Asked, sent: string, secrets: Secret[]): void {
  for (const { name } of secrets.filter((secret) => sent.includes(placeholderFor(secret)))) {
    gate.advise(
      `the placeholder of ${name} went to ${formatHostPort(target)} unreplaced, because it was not in a header for credentials. If the program cannot send it in one, give it the real value with \`--expose ${name}\` or \`--env\`.`,
    );
  }
}

function changesFor(asked: Asked, ofJob: Secret[]): Changes {
  const { gate, incoming, target, scheme, path } = asked;
  const site = siteOf(asked);
  const ofHost = ofJob.filter((secret) => isBound(secret, target, scheme));
  const ofSite = ofHost.filter((secret) => site && isBound(secret, site, scheme));
  const { headers, used, sent } = swapCredentials(endToEnd(incoming.headers), ofSite);
  adviseOnUnreplaced(asked, `${path} ${Object.values(headers)}`, ofSite);
  // An answer must come plain, so that a key in it can be found.
  headers['accept-encoding'] = 'identity';
  delete headers['sec-websocket-extensions'];
  return {
    headers,
    answer: maskAnswers([...sent, ...readableValues(ofHost)]),
    onAnswer({ statusCode }) {
      if (statusCode !== 401) return;
      for (const name of new Set(used)) gate.report({ refusedKey: name, host: formatHostPort(target) });
    },
  };
}

/** Puts the real values in place of their placeholders. A WebSocket's handshake gets them, and its frames do not. */
export function withSecrets(secrets: Secret[]): Responder {
  return {
    request: (asked, response) => forwardRequest(asked, response, changesFor(asked, secrets)),
    upgrade: (asked, guest) => forwardUpgrade(asked, guest, changesFor(asked, secrets)),
  };
}
