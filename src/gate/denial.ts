import type { Target } from '../net/host-proxy.ts';
import { bareHost, formatHostPort, parseHostPort } from '../net/hosts.ts';
import { ruleFor } from '../settings/presets.ts';

/** The address that most clouds use, and then those of AWS, Google and Alibaba alone. Each is spelled as when parsed. */
const CLOUD_METADATA = [
  '169.254.169.254',
  '[::ffff:a9fe:a9fe]',
  '169.254.170.2',
  '169.254.170.23',
  '[fd00:ec2::254]',
  '[fd00:ec2::23]',
  'metadata.google.internal',
  'metadata.goog',
  '100.100.100.200',
];

export const METADATA_RISK = "a cloud's metadata service, which hands out this host's own credentials";
export const METADATA_FIX =
  "A cloud's SDK asks there when it has no key. Give it a key of its own, with --env-file or as a variable in Agor.";

/** `entry` is HOST[:PORT]. */
export function isCloudMetadata(entry: string): boolean {
  return CLOUD_METADATA.includes(parseHostPort(entry)?.host ?? '');
}

export interface Denial {
  toGuest: string;
  /** There is none if the user knows already. */
  toUser?: string;
  /** The rule that would allow it. There is none where we advise against that. */
  entry?: string;
  /** For the log: the address that a rule would have to name, where that is not the one that was asked for. */
  needs?: string;
}

export const DAEMON_RISK = "Agor's daemon, which hands out keys and conversations to whoever asks";
export const DAEMON_FIX = 'No rule opens it. Only `--daemon-access open` does.';

export function explainClosed({ port }: Target): Denial {
  const advice = `the sandbox was denied a connection to port ${port}. That is ${DAEMON_RISK}. ${DAEMON_FIX}`;
  return { toGuest: advice, toUser: advice };
}

export function explainRefused(target: Target, why: string): Denial {
  return { toGuest: `the sandbox was denied ${formatHostPort(target)}: ${why}` };
}

/** `needed` is what a rule would have to name: the target itself, or the near address that it resolves to. */
export function explainDenial(target: Target, needed: Target): Denial {
  const needs = needed.host === target.host ? undefined : formatHostPort(needed);
  if (isCloudMetadata(needed.host)) {
    // With neither the port nor the name that was asked for, so that a guest cannot flood the conversation.
    const advice = `the sandbox was denied ${needed.host}. That is ${METADATA_RISK}, so leave it closed. ${METADATA_FIX}`;
    return { toGuest: advice, toUser: advice, needs };
  }
  const entry = ruleFor(formatHostPort(needed));
  const why =
    needed.host === target.host
      ? 'no rule allows it'
      : `it resolves to ${bareHost(needed.host)}, which is this host or its link, and no rule names that address`;
  const denied = `the sandbox was denied ${formatHostPort(target)}: ${why}.`;
  return {
    toGuest: `${denied} Ask the user to run this on the host: agor-sandbox allow ${entry}`,
    toUser: `${denied} To allow it, add: --allow ${entry} (or run "agor-sandbox allow ${entry}")`,
    entry,
    needs,
  };
}
