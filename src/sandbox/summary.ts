import { writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import * as z from 'zod/mini';
import { makePrivateDir } from '../base/files.ts';
import { tryLstat } from '../base/paths.ts';
import { optionalText, tryReadJson } from '../base/record.ts';
import { portSchema } from '../model/apps.ts';
import { repoNames } from '../model/stored-rules.ts';
import type { Workspace } from '../model/workspace.ts';
import { readPointer } from '../repo/workspace.ts';
import type { Settings } from '../settings/settings.ts';

/* What `ps` and `logs --list` say of a sandbox. It lies beside the log, and goes when that does. */

const summarySchema = z.object({
  version: z.literal(1),
  name: z.string(),
  kind: z.enum(['task', 'box', 'run', 'app']),
  /** A task's id, or a box's. */
  task: optionalText,
  label: optionalText,
  user: optionalText,
  userName: optionalText,
  repo: optionalText,
  branch: optionalText,
  tool: optionalText,
  backend: z.string(),
  ports: z.array(portSchema),
  exitCode: z.optional(z.number()),
});

export type Summary = z.infer<typeof summarySchema>;

export function summaryFile(logFile: string): string {
  return join(logFile, '..', '..', 'summaries', basename(logFile));
}

export function readSummary(logFile: string): Summary | undefined {
  return tryReadJson(summaryFile(logFile), summarySchema);
}

export function placeOfWork(
  workspace: Workspace | undefined,
  { dataHome }: Settings,
): Pick<Summary, 'repo' | 'branch'> {
  if (!workspace) return {};
  const head = readPointer(join(workspace.record ?? workspace.gitDir ?? '/nonexistent', 'HEAD'));
  return { repo: repoNames(workspace, dataHome)[0], branch: /^ref: refs\/heads\/(.{1,256})$/.exec(head ?? '')?.[1] };
}

/** Writes the summary now, and again with this process's exit code. Returns the way to add to it. */
export function keepSummary(
  logFile: string | undefined,
  first: Omit<Summary, 'version' | 'ports'>,
): (more: Partial<Summary>) => void {
  const summary: Summary = { version: 1, ...first, ports: [] };
  const update = (more: Partial<Summary>) => {
    try {
      if (logFile === undefined || !tryLstat(logFile)) return;
      makePrivateDir(dirname(summaryFile(logFile)));
      writeFileSync(summaryFile(logFile), JSON.stringify(Object.assign(summary, more)));
    } catch {
      // A log alone must not fail a task.
    }
  };
  process.prependListener('exit', (exitCode) => update({ exitCode }));
  update({});
  return update;
}
