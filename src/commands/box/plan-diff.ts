import { copyFileSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { isatty } from 'node:tty';
import { Exit, Failure } from '../../base/failure.ts';
import { printable, printJson, warn, writeAll } from '../../base/output.ts';
import { isDirectory } from '../../base/paths.ts';
import { lastWords } from '../../base/spawn.ts';
import { shown } from '../../base/table.ts';
import { findPlan } from '../../boxes/find.ts';
import { git } from '../../repo/git.ts';
import { disarm } from '../../repo/guard/disarm.ts';
import type { Invocation } from '../../settings/settings.ts';
import { readItems } from './plan-view.ts';
import { reportTrouble } from './text.ts';

/** All that a worktree has changed since `base`, committed or not. New files are named in a copy of its index. */
async function changesIn(stateDir: string, worktree: string, base: string, options: string[]): Promise<string> {
  const disarming = await disarm(stateDir, [worktree], warn);
  const run = async (args: string[], index?: string) => {
    const result = await git(args, worktree, { disarming, index });
    if (result.code === 0) return result.stdout;
    const what = `"git ${args[0]}" failed in ${shown(worktree)}: ${lastWords(result)}.`;
    throw new Failure(Exit.input, what, 'Put that right, and try again.');
  };
  const scratch = mkdtempSync(join(tmpdir(), 'agor-sandbox-'));
  const index = join(scratch, 'index');
  try {
    copyFileSync((await run(['rev-parse', '--path-format=absolute', '--git-path', 'index'])).slice(0, -1), index);
    await run(['add', '--intent-to-add', '--all'], index);
    return await run(['diff', '--no-color', '--no-ext-diff', '--no-textconv', ...options, base, '--'], index);
  } finally {
    rmSync(scratch, { recursive: true });
  }
}

/** Prints what each box of a plan has made of the commit that they all started from. */
export async function planDiff({ settings: { stateDir, json }, flags, words: [id = ''] }: Invocation): Promise<number> {
  const plan = findPlan(stateDir, id);
  const { found, damaged } = readItems(stateDir, plan);
  const boxes = [];
  for (const { id: boxId, label, branch, directory } of found.map(({ box }) => box)) {
    const options = flags.stat ? ['--stat'] : [];
    const diff = isDirectory(directory) ? await changesIn(stateDir, directory, plan.base, options) : null;
    boxes.push({ box_id: boxId, label, branch, diff });
  }
  const parts = boxes.map(
    ({ label, branch, diff }) =>
      `==> ${shown(label)} (${branch}) <==\n${diff === null ? 'Its worktree is gone.\n' : diff || 'No changes.\n'}`,
  );
  if (json) printJson({ plan_id: plan.id, base: plan.base, boxes });
  else writeAll(1, isatty(1) ? printable(parts.join('\n')) : parts.join('\n'));
  return reportTrouble(damaged);
}
