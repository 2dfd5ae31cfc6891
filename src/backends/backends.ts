import type { Settings } from '../settings/settings.ts';
import type { Backend, Driver } from './driver.ts';

const acq = () => import('./acq/driver.ts');

/** `auto` is whichever acq reports. It is never the local backend, which shares the host's kernel. */
const DRIVERS: Record<Settings['backend'], () => Promise<{ driver: Driver }>> = {
  auto: acq,
  msb: acq,
  sbx: acq,
  local: () => import('./local/driver.ts'),
  kubernetes: () => import('./kubernetes/driver.ts'),
  openshell: () => import('./openshell/driver.ts'),
};

/** The one that needs nothing installed but a small package, and so the one that `verify` tries by default. */
export const BUILT_IN_BACKEND = 'local';

export async function driverOf(name: string): Promise<Driver> {
  return (await DRIVERS[name as Settings['backend']]()).driver;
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
export function backendWarnings({ name, driver }: Backend, { backendsFor }: Settings): string[] {
  const ignored = Object.entries(backendsFor).filter(([, backends]) => !backends.includes(name));
  const warnings = ignored.map(([flag]) => `--${flag} has no effect on the ${name} backend.`);
  return driver.caveat ? [driver.caveat, ...warnings] : warnings;
}
