import { fstatSync, openSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { readText } from '../../base/files.ts';
import { tryLstat, which } from '../../base/paths.ts';
import { identify, isAlive } from '../../base/processes.ts';
import { processSchema, tryReadJson } from '../../base/record.ts';
import type { Plan } from '../../model/plan.ts';
import { catchAll, findCatchPrograms } from './catch-all.ts';
import { type JailPlan, jailOf } from './jail-plan.ts';

/*
 * A jail's own namespaces cannot be entered from outside without privilege. So a sandbox's main job runs inside one more
 * call of bubblewrap, which makes only a network, and the later jails are built in that.
 */

const isRoot = process.getuid?.() === 0;

/** Where AppArmor confines bubblewrap, its children cannot make namespaces. */
export function findNsenter(): string | undefined {
  const isConfined = readText('/proc/sys/kernel/apparmor_restrict_unprivileged_userns')?.trim() === '1';
  const listsChildren = tryLstat('/proc/thread-self/children');
  return (isConfined && !isRoot) || !listsChildren ? undefined : which('nsenter');
}

export function findPrograms(): JailPlan['programs'] {
  const nsenter = findNsenter();
  return { bwrap: which('bwrap') ?? 'bwrap', nsenter, catcher: nsenter ? findCatchPrograms() : undefined };
}

/** What to put before a command so that it runs in a new network. */
export function inNewNetwork({ bwrap, catcher }: JailPlan['programs']): string[] {
  const options = [...(isRoot ? [] : ['--unshare-user']), '--unshare-net', '--die-with-parent', '--dev-bind', '/', '/'];
  return [bwrap, ...options, ...(catcher ? catchAll(catcher, isRoot) : ['--'])];
}

export function makeNetwork(plan: Plan) {
  return {
    prefix: inNewNetwork(jailOf(plan).programs),
    onStart: (pid: number) => writeFileSync(join(plan.runDir, 'network.json'), JSON.stringify(identify(pid))),
  };
}

/** What to put before a jail so that it is in that network. Undefined if there is none. */
export function joinNetwork(nsenter: string, runDir: string): string[] | undefined {
  const maker = tryReadJson(join(runDir, 'network.json'), processSchema);
  if (!maker || !isAlive(maker)) return undefined;
  const own = statSync('/proc/self/ns/net').ino;
  for (const pid of readText(`/proc/${maker.pid}/task/${maker.pid}/children`)?.match(/\d+/g) ?? []) {
    try {
      // Held open, they stay the ones that were checked, whatever becomes of that process and its id.
      const [net, user] = [openSync(`/proc/${pid}/ns/net`, 'r'), openSync(`/proc/${pid}/ns/user`, 'r')];
      if (fstatSync(net).ino === own || !isAlive(maker)) continue;
      const held = `/proc/${process.pid}/fd`;
      return [
        nsenter,
        `--net=${held}/${net}`,
        ...(isRoot ? [] : [`--user=${held}/${user}`, '--preserve-credentials']),
        '--',
      ];
    } catch {
      // It has just ended.
    }
  }
  return undefined;
}
