import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { onExit } from 'signal-exit';
import * as z from 'zod/mini';
import { makePrivateDir, readText } from '../../base/files.ts';
import { parseJson } from '../../base/json.ts';
import { textList } from '../../base/record.ts';
import type { Env } from '../../base/spawn.ts';
import { hasWriters } from '../../repo/guard/baseline.ts';
import { joinBaselines } from '../../repo/guard/join.ts';
import type { Task } from '../task.ts';
import { concernedPaths } from './params.ts';

/** The setting that one git call writes, if it is `git config KEY VALUE` or sets a remote's URL. */
function settingOf(argv: string[]): [key: string, value: string][] {
  const start = argv.findIndex((word) => word === 'config' || word === 'remote');
  const words = argv.slice(start + 1).filter((word) => !word.startsWith('-'));
  if (argv[start] === 'remote')
    return /^(add|set-url)$/.test(words[0] ?? '') ? [[`remote.${words[1]}.url`, words[2] ?? '']] : [];
  const [key, value] = words[0] === 'set' ? words.slice(1) : words;
  const isRead = argv.some((word) => word.startsWith('--get'));
  if (argv[start] !== 'config' || isRead || key === undefined || value === undefined) return [];
  return [[key.replace(/^[^.]+|[^.]+$/g, (part) => part.toLowerCase()), value]];
}

/**
 * Has git list its own calls. What they wrote is Agor's work, and joins the baseline. Comparing the file before and
 * after would also take in what a task wrote meanwhile.
 */
export function traceSettings(task: Task, stateDir: string): { env: Env; join(): Promise<void> } {
  const file = join(stateDir, 'traces', String(process.pid));
  try {
    makePrivateDir(join(file, '..'));
  } catch {
    // Then no task can have a baseline here either.
  }
  onExit(() => rmSync(file, { force: true }));
  return {
    env: { GIT_TRACE2_EVENT: file },
    async join() {
      if (!hasWriters(stateDir)) return;
      const starts = (readText(file, Number.POSITIVE_INFINITY) ?? '')
        .split('\n')
        .filter((line) => line.startsWith('{"event":"start"'));
      const written = starts.flatMap((line) =>
        settingOf(z.object({ argv: textList }).safeParse(parseJson(line)).data?.argv ?? []),
      );
      if (written.length > 0) await joinBaselines(stateDir, await concernedPaths(task), written);
    },
  };
}
