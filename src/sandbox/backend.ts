import type { Settings } from '../base/settings.ts';
import { openAcq } from './acq/acq.ts';
import { openLocal } from './local/local.ts';
import type { Backend } from './plan.ts';

/** `auto` never picks the local backend, which shares the host's kernel. */
export async function openBackend(settings: Settings, { usesUsai = true } = {}): Promise<Backend> {
  return settings.backend === 'local' ? openLocal(settings, usesUsai) : openAcq(settings, usesUsai);
}

export function requireReady(backend: Backend): void {
  if (backend.problems[0]) throw backend.problems[0];
}
