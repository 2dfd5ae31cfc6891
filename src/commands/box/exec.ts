import { warn } from '../../base/output.ts';
import { commandIn } from '../../boxes/agent.ts';
import { checkKey, enter } from '../../boxes/enter.ts';
import { findEntry, requireRunning } from '../../boxes/find.ts';
import { applyGiven } from '../../boxes/given-settings.ts';
import { firstOf } from '../../sandbox/writing.ts';
import type { Invocation } from '../../settings/settings.ts';
import { durationFlag } from '../flags.ts';
import { runInForeground } from '../foreground/foreground.ts';

export async function exec(call: Invocation): Promise<number> {
  const { settings, words, rest: command } = call;
  durationFlag(call, 'timeout');
  const box = await requireRunning(settings.stateDir, findEntry(settings.stateDir, words[0] ?? ''));
  const entered = enter(settings.stateDir, box.sandbox);
  const { sandbox, madeWith } = entered;
  if (!box.isTask) checkKey(sandbox, warn);
  else if (firstOf(sandbox.plan, 'entered') === 'ended') throw sandbox.lease.removed();
  const variables = applyGiven(call, madeWith);
  const job = await commandIn(entered, command, call, warn);
  return runInForeground(call, sandbox, {
    ...job,
    id: box.id,
    role: 'command',
    variables: { ...job.variables, ...variables },
  });
}
