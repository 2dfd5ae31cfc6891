import type { HostServices } from '../sandbox/services.ts';
import type { Settings } from '../settings/settings.ts';

/** A launch without services loads none of their code. */
export async function loadServices(settings: Settings): Promise<HostServices | undefined> {
  if (settings.service.length === 0 && settings.services === undefined) return undefined;
  return (await import('./host-services.ts')).openServices(settings);
}
