import { warn } from '../../base/output.ts';
import { type Entrance, enter, keyFor } from '../../boxes/command.ts';
import { type Entry, findEntry, requireRunning } from '../../boxes/find.ts';
import { applyGiven } from '../../boxes/given-settings.ts';
import { firstOf } from '../../sandbox/writing.ts';
import type { Settings } from '../../settings/settings.ts';
import { type Call, durationFlag } from '../flags.ts';
import { runInForeground } from '../foreground/foreground.ts';

function entranceOf({ stateDir }: Settings, { isTask, sandbox }: Entry): Entrance {
  if (!isTask) return enter(stateDir, sandbox);
  // The task has already set git up in the guest's home.
  const entrance = enter(stateDir, sandbox, { version: 1, env: { GIT_TERMINAL_PROMPT: '0' }, secrets: {} });
  if (firstOf(entrance.plan, 'entered') === 'ended') throw entrance.handle.removed();
  return entrance;
}

export async function exec(call: Call): Promise<number> {
  const { settings, words, rest: command } = call;
  durationFlag(call, 'timeout');
  const box = await requireRunning(settings.stateDir, findEntry(settings.stateDir, words[0] ?? ''));
  const entrance = entranceOf(settings, box);
  const variables = await applyGiven(call, entrance);
  const key = await keyFor(entrance, box.isTask ? () => {} : warn);
  return runInForeground(call, entrance, { id: box.id, command, key, variables });
}
