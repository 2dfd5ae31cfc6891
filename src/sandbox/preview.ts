import { printable } from '../base/output.ts';
import { quoteWord, quoteWords } from '../base/shell.ts';
import type { Plan } from '../model/plan.ts';
import type { Mount } from '../model/spec.ts';
import { storedHosts } from '../model/stored-rules.ts';
import type { SettingSource, Settings } from '../settings/settings.ts';
import type { JobPlan } from './job-plan.ts';

/** What a dry run prints of one sandbox, as JSON. */
export interface Preview {
  name: string | null;
  backend: string;
  where: 'sandbox' | 'host';
  mounts: Mount[];
  allow: string[];
  /** Variables that every command gets. */
  env: Record<string, string>;
  commands: string[][];
  /** Servers that start inside, beside the command. */
  sidecars: string[][];
  /** The text of the generated files, by path. */
  files: Record<string, string>;
  settings: SettingSource[];
}

export function previewOf(plan: Plan, { stateDir, sources }: Settings, job: JobPlan | undefined): Preview {
  const { name, backend, mounts, env, files, create, remove, gate } = plan;
  const steps = [...create, ...(job ? [job] : []), ...(remove ? [...remove.steps, remove.list] : [])];
  const stored = storedHosts(stateDir, gate.repos);
  return {
    name,
    backend,
    where: 'sandbox',
    mounts,
    allow: [...new Set([...plan.allow, ...stored])],
    env,
    commands: steps.map(({ argv }) => argv),
    sidecars: job?.job.sidecars.map(({ argv }) => argv) ?? [],
    files,
    settings: sources,
  };
}

function mountText({ path, source = path, readOnly }: Mount): string {
  const from = source === path ? '' : `, from ${quoteWord(source)}`;
  return `# mount ${quoteWord(path)} ${readOnly ? 'read-only' : 'writable'}${from}`;
}

export function previewText(heading: string, { mounts, allow, env, commands, sidecars, settings }: Preview): string {
  const variables = Object.entries(env).map(([key, value]) => `${key}=${quoteWord(value)}`);
  const lines = [
    `# ${heading}`,
    ...settings.map(({ setting, value, from }) => `# setting ${setting} ${quoteWord(value)}, from ${from}`),
    ...mounts.map(mountText),
    ...allow.map((entry) => `# allow ${entry}`),
    ...sidecars.map((argv) => `# sidecar ${quoteWords(argv)}`),
    ...(variables.length > 0 ? [`export ${variables.join(' ')}`] : []),
    ...commands.map(quoteWords),
  ];
  // A line break in a path would start a line of its own.
  return printable(lines.map((line) => `[dry-run] ${line.replaceAll('\n', "'$'\\n''")}`).join('\n'));
}
