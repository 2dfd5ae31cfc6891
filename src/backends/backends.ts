import { Exit, Failure } from '../base/failure.ts';
import { which } from '../base/paths.ts';
import type { BackendChoices } from '../settings/load.ts';
import type { Settings } from '../settings/settings.ts';
import type { Backend, Driver } from './driver.ts';

const OF_IMAGE = ['image', 'cpus', 'memory'];
const OF_CLUSTER = [
  'kubeconfig',
  'kube-context',
  'kube-namespace',
  'kube-claim',
  'kube-runtime-class',
  'kube-pod',
  'kube-canary',
];
const acq = { load: () => import('./acq/driver.ts'), flags: [...OF_IMAGE, 'acq-secret', 'kit'] };

/**
 * Each with the settings that only some backends act on. `auto` is whichever acq reports. It is never the local backend,
 * which shares the host's kernel.
 */
const TABLE = new Map<string, { load(): Promise<{ driver: Driver }>; flags: string[] }>([
  ['auto', acq],
  ['msb', acq],
  ['sbx', acq],
  ['local', { load: () => import('./local/driver.ts'), flags: ['cpus', 'memory'] }],
  ['kubernetes', { load: () => import('./kubernetes/driver.ts'), flags: [...OF_IMAGE, ...OF_CLUSTER] }],
  ['openshell', { load: () => import('./openshell/driver.ts'), flags: OF_IMAGE }],
]);

export function flagsFor(backend: string): string[] {
  return TABLE.get(backend)?.flags ?? [];
}

export const BACKENDS: BackendChoices = {
  names: [...TABLE.keys()],
  ignores: (backend, flag) =>
    !flagsFor(backend).includes(flag) && [...TABLE.values()].some(({ flags }) => flags.includes(flag)),
};

/** The one that needs nothing installed but a small package, and so the one that `verify` tries by default. */
export const BUILT_IN_BACKEND = 'local';

export const CHOSE_BUILT_IN = `acq is not installed, so this uses the ${BUILT_IN_BACKEND} backend, which shares the host's kernel. Give --backend ${BUILT_IN_BACKEND} to choose it yourself.`;

/** Whether nobody has asked for acq, and there is none. The launcher never goes by this. */
export function needsBuiltIn({ sources, acqBin }: Settings): boolean {
  const isAsked = sources.some(({ setting }) => ['backend', 'acq-bin'].includes(setting));
  return !isAsked && process.platform === 'linux' && !which(acqBin);
}

export async function driverOf(name: string): Promise<Driver> {
  const backend = TABLE.get(name);
  if (backend) return (await backend.load()).driver;
  throw new Failure(Exit.setup, `this release has no backend ${name}.`, 'Use the release that made the sandbox.');
}

export async function openBackend(settings: Settings, { usesUsai = true } = {}): Promise<Backend> {
  return (await driverOf(settings.backend)).open(settings, usesUsai);
}

export function requireReady(backend: Backend): void {
  if (backend.problems[0]) throw backend.problems[0];
}

/** Asks the backend about its own store of secrets, which a dry run does not. */
export async function requireSecrets({ secretStore }: Backend): Promise<void> {
  const problems = await Promise.all([secretStore?.findMissingKey(), secretStore?.findUnnamed()]);
  const problem = problems.find(Boolean);
  if (problem) throw problem;
}

/** The backend's own caveat, and a warning for each setting that it does not act on. */
export function backendWarnings({ name, driver }: Backend, { chosenFlags }: Settings): string[] {
  const ignored = chosenFlags.filter((flag) => BACKENDS.ignores(name, flag));
  const warnings = ignored.map((flag) => `--${flag} has no effect on the ${name} backend.`);
  return driver.caveat ? [driver.caveat, ...warnings] : warnings;
}
