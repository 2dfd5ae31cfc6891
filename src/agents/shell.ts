import { basename, join } from 'node:path';
import { readText } from '../base/files.ts';
import type { HomeFile } from '../protocol/job.ts';
import type { Settings } from '../settings/settings.ts';
import { withPlaceholders } from './keys.ts';
import { TOOLS } from './tools.ts';

/* An agent that a person starts from a shell, with no Agor to hand it a key. */

/** The agent that this program is, with Agor's name for it. */
export function directTool(program: string) {
  const [name, tool] = [...TOOLS].find(([, each]) => each.program === program) ?? [];
  return name && tool?.direct ? { ...tool, ...tool.direct, name } : undefined;
}

type DirectTool = NonNullable<ReturnType<typeof directTool>>;

/** The tool's variables from this shell, and the secrets that the gate keeps for them. */
export function shellLogin({ name, keys = [], baseUrl = '', variables }: DirectTool, settings: Settings) {
  const taken = settings.usaiFor.some((each) => each === name) ? [] : [...keys, baseUrl, ...variables];
  const set = taken.flatMap((variable) => (process.env[variable] ? [[variable, process.env[variable]]] : []));
  return withPlaceholders(Object.fromEntries(set), settings);
}

export function firstRunFiles({ firstRun, settings }: DirectTool, state: string, hasKey: boolean): HomeFile[] {
  if (!firstRun || !settings?.part || !hasKey) return [];
  return [{ path: join(state, settings.part, basename(firstRun.path)), text: firstRun.text, isDefault: true }];
}

/** Codex's own sandbox cannot start inside ours. For a user who has made it read-only it stays on, and nothing runs. */
export function withoutOwnSandbox([program = '', ...args]: string[], { home }: Settings): string[] {
  const config = join(process.env.CODEX_HOME || join(home, '.codex'), 'config.toml');
  const staysOn = program !== 'codex' || /^\s*sandbox_mode\s*=\s*.read-only/m.test(readText(config) ?? '');
  return [program, ...(staysOn ? [] : ['-c', 'sandbox_mode="danger-full-access"']), ...args];
}
