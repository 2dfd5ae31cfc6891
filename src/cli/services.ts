import type { Settings } from '../base/settings.ts';
import type { HostServices } from '../sandbox/attachment.ts';

export async function loadServices(_settings: Settings): Promise<HostServices | undefined> {
  return undefined;
}
