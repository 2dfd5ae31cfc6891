import { setTimeout as sleep } from 'node:timers/promises';
import { print, printJson, warn } from '../base/output.ts';
import { isCloudMetadata, METADATA_RISK } from '../gate/denial.ts';
import { OTHER_HOSTS } from '../gate/net-log.ts';
import { type Connection, hasOtherWays, readNetLog } from '../gate/net-log-reader.ts';
import { ruleFor } from '../settings/presets.ts';
import type { Invocation } from '../settings/settings.ts';
import { allLogs, chooseLog, isRunning } from './find-log.ts';

/** One entry for each place and verdict, with the time of the latest. */
function summed(connections: Connection[]): Connection[] {
  const places = new Map<string, Connection>();
  for (const connection of connections) {
    const place = `${connection.verdict} ${connection.host}:${connection.port}`;
    const { sent = 0, received = 0, count = 0 } = places.get(place) ?? {};
    places.set(place, {
      ...connection,
      sent: sent + connection.sent,
      received: received + connection.received,
      count: count + connection.count,
    });
  }
  return [...places.values()];
}

function detailOf({ verdict, host, port, rule, needs, sent, received }: Connection): string {
  if (verdict === 'allowed') return `${rule === null ? '' : `by ${rule}; `}sent ${sent}, received ${received}`;
  if (isCloudMetadata(needs ?? host)) return `${METADATA_RISK}; leave it closed`;
  if (needs) return `it leads to this host or its link; see "agor-sandbox allow ${needs}"`;
  return host === OTHER_HOSTS ? 'no rule' : `no rule; see "agor-sandbox allow ${ruleFor(`${host}:${port}`)}"`;
}

function asLine(connection: Connection): string {
  const { time, verdict, host, port, count } = connection;
  return `${time}  ${verdict.padEnd(7)}  ${host}:${port}  ${count > 1 ? `${count} times, ` : ''}${detailOf(connection)}`;
}

export async function run(invocation: Invocation): Promise<number> {
  const {
    settings,
    flags,
    words: [wanted],
  } = invocation;
  const { json } = settings;
  const known = await allLogs(invocation);
  const logs = flags.all && wanted === undefined ? known : [chooseLog(known, wanted, settings.stateDir)];
  const isSummed = !flags.verbose && (flags.all || !(json || flags.follow));
  const read = () => {
    const all = logs
      .flatMap(({ path }) => readNetLog(path))
      .filter(({ verdict }) => !flags.denied || verdict === 'denied');
    return isSummed ? summed(all) : all;
  };
  const latest = logs.at(-1);
  let shown = 0;
  for (let more = true; more; await sleep(more ? 200 : 0)) {
    more = flags.follow === true && latest !== undefined && isRunning(latest);
    const fresh = json ? [] : read().slice(shown);
    for (const connection of fresh) print(asLine(connection));
    shown += fresh.length;
  }
  if (json) printJson({ connections: read() });
  if (logs.some(({ path }) => hasOtherWays(path))) {
    warn(
      "this covers only what passes the gate. The backend's own rules open more hosts, and those are not seen here.",
    );
  }
  return 0;
}
