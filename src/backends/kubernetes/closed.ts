import { lookup } from 'node:dns/promises';
import { join } from 'node:path';
import { Exit, errorCode, Failure } from '../../base/failure.ts';
import { readText } from '../../base/files.ts';
import { bareHost, parseHostPort } from '../../net/hosts.ts';
import { refusalOnHost } from '../../net/refusal.ts';

/*
 * A cluster accepts a NetworkPolicy even where nothing enforces it. So a pod's first act is to try its network, and to
 * write what it found to the shared volume. That also tells us that it runs, up to a second before the cluster does.
 */

/** A policy can take a moment to reach a new pod, so a canary that answers is tried again for three seconds. */
export const PROBE = `const [, host, port] = process.argv;
const say = (word) => process.stdout.write(word, () => process.exit());
const dial = () => {
  const socket = net.connect({ host, port, timeout: 1000 }, () => {
    socket.destroy();
    if (process.uptime() > 3) say('reached');
    else setTimeout(dial, 300);
  });
  socket.on('timeout', () => say('closed')).on('error', () => say('closed'));
};
if (Object.values(os.networkInterfaces()).flat().every(({ internal }) => internal)) say('closed');
else if (host) dial();
else say('untried');`;

export interface Canary {
  name: string;
  address: string;
  port: number;
}

export function verdictFile(runDir: string): string {
  return join(runDir, 'verdict');
}

export function readVerdict(runDir: string): string | undefined {
  return readText(verdictFile(runDir))?.trim() || undefined;
}

function provesNothing(name: string, why: string): Failure {
  const fix = 'Give --kube-canary a server that this host and an open pod can both reach.';
  return new Failure(Exit.refused, `the canary ${name} proves nothing, because ${why}.`, fix);
}

/** The host resolves the name, since a pod that only lacks DNS is not closed. */
export async function findCanary(name: string): Promise<Canary | Failure> {
  const { host = '', port = 0 } = parseHostPort(name) ?? {};
  try {
    const { address } = await lookup(bareHost(host));
    const isLoopback = /^(127\.|0\.0\.0\.0$|::1?$|::ffff:127\.)/.test(address);
    return isLoopback ? provesNothing(name, "in a pod that address is the pod's own") : { name, address, port };
  } catch (error) {
    return provesNothing(name, `its name does not resolve (${errorCode(error)})`);
  }
}

export async function requireReachable({ name, address, port }: Canary): Promise<void> {
  const refusal = await refusalOnHost(address, port);
  if (refusal) throw provesNothing(name, `this host cannot reach it either (${refusal})`);
}

export function requireClosed(verdict: string | undefined, canary: Canary | undefined): void {
  const otherWay = 'or use a --kube-runtime-class that has no network.';
  if (verdict === 'closed') return;
  if (verdict === 'reached') {
    const fix = `Apply kits/kubernetes with a network plug-in that enforces NetworkPolicy, ${otherWay}`;
    throw new Failure(Exit.refused, `the pod's network is open: it reached the canary ${canary?.name}.`, fix);
  }
  if (verdict === 'untried') {
    const fix = `Name a server that this host can reach with --kube-canary HOST:PORT, ${otherWay}`;
    throw new Failure(Exit.refused, 'the pod has a network, and nothing shows that it is closed.', fix);
  }
  throw new Failure(Exit.setup, 'Node could not be run in the pod.', 'The image needs node on its PATH.');
}
