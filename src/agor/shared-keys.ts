import { TOOLS } from '../agents/tools.ts';
import { environmentOf } from '../base/processes.ts';
import { KEY_WORD } from '../base/redact.ts';
import type { AgorConfig } from './config.ts';
import { startedDaemon } from './installation.ts';

export interface SharedKey {
  name: string;
  /** How to give it so that it stays outside. */
  flag: string;
  /** Where the daemon finds it. */
  place: string;
}

/** The real keys that the daemon hands to any executor that asks. Its config comes first. */
export function sharedKeys({ file, document }: AgorConfig, agorHome: string): SharedKey[] {
  const daemon = startedDaemon(agorHome);
  const entries = daemon ? environmentOf(daemon.pid) : [];
  const ofTools = [...TOOLS.values()].flatMap(({ keys = [], hosts: [host = 'HOST'] }) =>
    keys.map((name) => ({ name, flag: `--secret ${name}=FILE@${host}` })),
  );
  return [...ofTools, { name: 'USAI_API_KEY', flag: '--usai-key-file FILE' }].flatMap(({ name, flag }) => {
    const configured = document.getIn(['credentials', name]);
    const value = configured || entries.find((entry) => entry.startsWith(`${name}=`))?.slice(name.length + 1);
    if (!value || value === KEY_WORD) return [];
    return { name, flag, place: configured ? `"credentials" in ${file}` : "the daemon's environment" };
  });
}
