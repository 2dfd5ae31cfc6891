import { lookup } from 'node:dns/promises';
import { Exit, errorCode, Failure } from '../../base/failure.ts';
import { bareHost, parseHostPort } from '../../base/hosts.ts';
import { lastWords } from '../../base/spawn.ts';
import { sleep } from '../../base/time.ts';
import { refusalOnHost } from '../../sandbox/diagnose.ts';
import { ask } from './cluster.ts';
import { CONTAINER } from './manifest.ts';
import type { PodPlan } from './plan.ts';

/* A cluster accepts a NetworkPolicy even where nothing enforces it, so the pod is asked before it runs anything else. */

/** Prints "closed" if the pod has only loopback, and else what came of dialling the canary. */
const PROBE = `const [, host, port] = process.argv;
const say = (word) => process.stdout.write(word, () => process.exit());
if (Object.values(os.networkInterfaces()).flat().every(({ internal }) => internal)) say('closed');
else if (!host) say('untried');
else {
  const socket = net.connect({ host, port, timeout: 1000 }, () => say('reached'));
  socket.on('timeout', () => say('closed')).on('error', () => say('closed'));
}`;
/** A policy can take a moment to reach a new pod. */
const POLICY_MS = 3000;

/** The host resolves the name, since a pod that only lacks DNS is not closed. */
export async function findCanary(canary: string): Promise<[address: string, port: string]> {
  const { host = '', port = 0 } = parseHostPort(canary) ?? {};
  const refuse = (why: string) =>
    new Failure(
      Exit.refused,
      `the canary ${canary} proves nothing, because ${why}.`,
      'Give --kube-canary a server that this host and an open pod can both reach.',
    );
  const { address } = await lookup(bareHost(host)).catch((error) => {
    throw refuse(`its name does not resolve (${errorCode(error)})`);
  });
  if (/^(127\.|0\.0\.0\.0$|::1?$|::ffff:127\.)/.test(address)) throw refuse("in a pod that address is the pod's own");
  const refusal = await refusalOnHost(address, port);
  if (refusal) throw refuse(`this host cannot reach it either (${refusal})`);
  return [address, String(port)];
}

export async function requireClosed({ cluster, canary }: PodPlan, pod: string): Promise<void> {
  const target = canary === undefined ? [] : await findCanary(canary);
  const probe = () => ask(cluster, 'exec', pod, `--container=${CONTAINER}`, '--', 'node', '--eval', PROBE, ...target);
  let result = await probe();
  for (const deadline = Date.now() + POLICY_MS; result.stdout === 'reached' && Date.now() < deadline; ) {
    await sleep(500);
    result = await probe();
  }
  if (result.stdout === 'closed') return;
  if (result.stdout === 'reached') {
    const fix =
      'Apply kits/kubernetes with a network plug-in that enforces NetworkPolicy, or use a --kube-runtime-class that has no network.';
    throw new Failure(Exit.refused, `the pod's network is open: it reached the canary ${canary}.`, fix);
  }
  if (result.stdout === 'untried') {
    const fix =
      'Name a server that this host can reach with --kube-canary HOST:PORT, or use a --kube-runtime-class that has no network.';
    throw new Failure(Exit.refused, 'the pod has a network, and nothing shows that it is closed.', fix);
  }
  const what = `Node could not be run in the pod: ${lastWords(result, 2)}.`;
  throw new Failure(Exit.sandbox, what, 'The image needs node on its PATH. "agor-sandbox doctor" checks our rights.');
}
