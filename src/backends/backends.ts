import type { Settings } from '../settings/settings.ts';
import { acqDriver } from './acq/driver.ts';
import type { Backend, Driver } from './driver.ts';
import { localDriver } from './local/driver.ts';

/** `auto` is whichever acq reports. It is never the local backend, which shares the host's kernel. */
const DRIVERS: Record<Settings['backend'], Driver> = {
  auto: acqDriver,
  msb: acqDriver,
  sbx: acqDriver,
  local: localDriver,
};

/** The one that needs nothing installed but a small package, and so the one that `verify` tries by default. */
export const BUILT_IN_BACKEND = 'local';

export function driverOf(name: string): Driver {
  return DRIVERS[name as Settings['backend']] ?? acqDriver;
}

export function openBackend(settings: Settings, { usesUsai = true } = {}): Promise<Backend> {
  return driverOf(settings.backend).open(settings, usesUsai);
}

export function requireReady(backend: Backend): void {
  if (backend.problems[0]) throw backend.problems[0];
}
