import { join } from 'node:path';
import { execa } from 'execa';
import { makeBoxWorld } from '../box/support.js';
import { until } from '../support/wait.js';

export function needed(name, meaning) {
  if (process.env[name]) return process.env[name];
  throw new Error(`Set ${name} to ${meaning}. CONTRIBUTING.md lists what these tests need.`);
}

const kubeconfig = needed('KUBECONFIG', 'a login with the rights of kits/kubernetes');
const claim = needed('TEST_CLAIM', 'NAME:HOST_PATH of a shared volume');
const image = needed('TEST_IMAGE', 'an image with Node 22, git, curl, grep, sed, script and coreutils');
// Each world then lies in the claim.
process.env.TMPDIR = claim.replace(/^[^:]*:/, '');

export async function kubectl(...args) {
  return (await execa('kubectl', args)).stdout;
}

/** A world whose sandboxes are pods. */
export async function makeClusterWorld(t) {
  const world = await makeBoxWorld(t, { isQuick: false });
  world.env.PATH = `${join(world.root, 'bin')}:${process.env.PATH}`;
  const prefix = `${world.root.split('-').at(-1).toLowerCase()}-`;
  world.configure({
    backend: 'kubernetes',
    kubeconfig,
    image,
    prefix,
    'kube-claim': claim,
    'kube-runtime-class': process.env.TEST_RUNTIME_CLASS,
    'kube-canary': process.env.TEST_CANARY,
  });
  const objects = async () => {
    const { items } = JSON.parse(await kubectl('get', 'jobs,pods', '--output=json'));
    return items.filter(({ metadata }) => metadata.name.startsWith(prefix));
  };
  const left = async () => [
    ...(await objects()).map(({ kind, metadata }) => `${kind} ${metadata.name}`),
    ...world.leftovers(),
  ];
  const untilNoObjects = () =>
    until('the cluster is clean', async () => (await objects().catch(() => [0])).length === 0, 120_000);
  const untilSpare = () => until('a spare is ready', () => world.leases().find(({ spare }) => spare?.ready));
  return Object.assign(world, { objects, left, untilNoObjects, untilSpare });
}
