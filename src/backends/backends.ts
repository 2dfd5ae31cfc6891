import type { Backend } from '../sandbox/plan.ts';
import type { Settings } from '../settings/settings.ts';
import { openAcq } from './acq/acq.ts';
import { openLocal } from './local/local.ts';

/** `auto` never picks the local backend, which shares the host's kernel. */
export async function openBackend(settings: Settings, { usesUsai = true } = {}): Promise<Backend> {
  return settings.backend === 'local' ? openLocal(settings, usesUsai) : openAcq(settings, usesUsai);
}

export function requireReady(backend: Backend): void {
  if (backend.problems[0]) throw backend.problems[0];
}
