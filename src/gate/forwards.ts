import { asFailure } from '../base/failure.ts';
import { appPorts } from '../model/apps.ts';
import type { GatePlan } from '../model/rules.ts';
import { storedHosts } from '../model/stored-rules.ts';
import { isLoopbackAddress, isThisHost, parseHostPorts } from '../net/hosts.ts';
import { debug } from '../protocol/debug.ts';
import type { Forward } from '../protocol/job.ts';

function storedOrNone(stateDir: string, repos: string[]): string[] {
  try {
    return storedHosts(stateDir, repos);
  } catch (error) {
    // The gate tells of a damaged file.
    debug(asFailure(error).message);
    return [];
  }
}

/** Programs dial the guest's own loopback directly. So what lies on the host's, and is not in the plan, needs a forward. */
export function lateForwards(stateDir: string, { repos, ask = [], appIn }: GatePlan): Forward[] {
  const ofApp = appPorts(stateDir, appIn).map(({ port }) => `localhost:${port}`);
  return parseHostPorts([...storedOrNone(stateDir, repos), ...ask, ...ofApp]).flatMap(({ host: named, port }) => {
    if (port === undefined || !(isThisHost(named) || isLoopbackAddress(named))) return [];
    const host = isThisHost(named) ? 'localhost' : named;
    return { host, port, viaGate: true, routes: [{ host, proxied: true }] };
  });
}
