import { setTimeout as sleep } from 'node:timers/promises';
import { Exit, Failure } from '../../base/failure.ts';
import type { Say } from '../../base/output.ts';
import { type Disarming, type GitConfig, git, parseConfigList } from '../git.ts';
import { belongsToGit } from '../git-settings.ts';
import type { Baseline } from './baseline.ts';
import { shown } from './bytes.ts';
import type { Setting } from './config.ts';
import { baselinesFor, findPlants, isRedirection } from './live.ts';
import { undo } from './mend.ts';
import { Quarantine } from './quarantine.ts';
import type { Plant } from './verdict.ts';

/** Settings whose last value counts, each with one that does nothing. */
const NEUTRAL: [key: RegExp, value: string][] = [
  [/^(core\.(hookspath|excludesfile|attributesfile)|commit\.template|blame\.ignorerevsfile)$/, '/dev/null'],
  [
    /^(core\.fsmonitor|gpg\.(.+\.)?program|(diff|merge)tool\..+\.cmd|merge\..+\.driver|diff\.(external|.+\.command))$/,
    'false',
  ],
  [/^(core\.pager|pager\..+|diff\..+\.textconv|interactive\.difffilter)$/, 'cat'],
  [/^(core|sequence)\.editor$/, ':'],
  [/^(alias\..+|filter\..+\.(clean|smudge|process)|(diff|merge)\.(gui)?tool|user\.signingkey)$/, ''],
  [/^gpg\.format$/, 'openpgp'],
];

/** Settings that act only when git reaches another repository. */
const OF_TRANSPORT = /^(url\.|https?\.|credential\.|protocol\.|submodule\.|core\.(sshcommand|gitproxy|askpass)$)/;

function overrideOf([key, before]: Setting, global: GitConfig): Disarming | undefined {
  const neutral = NEUTRAL.find(([pattern]) => pattern.test(key))?.[1];
  // A name that is not UTF-8 cannot be written into a variable.
  if (key.includes('\uFFFD')) return undefined;
  if (neutral !== undefined) {
    return { settings: [[key, before.at(-1) ?? global.get(key)?.at(-1) ?? neutral]], isOffline: false };
  }
  const remote = /^remote\.(.+)\.[^.]+$/s.exec(key)?.[1];
  if (remote !== undefined) return { settings: [[`remote.${remote}.vcs`, 'agor-sandbox-disarmed']], isOffline: false };
  const isOffline = OF_TRANSPORT.test(key) || /^(branch\..+\.(push)?remote|remote\.pushdefault)$/.test(key);
  return isOffline || !belongsToGit(key) ? { settings: [], isOffline } : undefined;
}

function refusal(plant: Plant, key?: string): Failure {
  const what = `a live task has ${key ? `set ${JSON.stringify(key)} in` : 'changed'} ${shown(plant.path)}, so the host's git cannot safely run there.`;
  return new Failure(Exit.refused, what, 'Stop the task, or wait for it to end. The git guard then undoes that.');
}

/** Git itself leaves half-written files for a moment, as while it adds a worktree. */
async function settledPlants(stateDir: string, baseline: Baseline, paths: string[] | undefined): Promise<Plant[]> {
  const plants = await findPlants(stateDir, baseline, paths);
  if (!plants.some(isRedirection)) return plants;
  await sleep(100);
  return findPlants(stateDir, baseline, paths);
}

/** What one host command needs in order to run none of the plants of live tasks. It throws if nothing would do. */
export async function disarm(stateDir: string, paths: string[] | undefined, say: Say): Promise<Disarming> {
  const all: Disarming = { settings: [], isOffline: false };
  let global: GitConfig | undefined;
  for (const baseline of baselinesFor(stateDir, paths)) {
    for (const plant of await settledPlants(stateDir, baseline, paths)) {
      if (isRedirection(plant)) throw refusal(plant);
      if (!plant.settings) continue;
      global ??= parseConfigList((await git(['config', '--list', '-z'])).stdout);
      for (const setting of plant.settings.planted) {
        const override = overrideOf(setting, global);
        if (!override) throw refusal(plant, setting[0]);
        all.settings.push(...override.settings);
        all.isOffline ||= override.isOffline;
      }
      const keys = JSON.stringify(
        plant.settings.planted
          .map(([key]) => key)
          .join(', ')
          .slice(0, 500),
      );
      say(`git guard: disarmed ${keys} of ${shown(plant.path)} for this command.`);
    }
  }
  return all;
}

/**
 * Before a launch in `directory`: undoes what would decide its mounts. Returns the planted settings, which stay for
 * the task that is using them, and which the launch must not believe.
 */
export async function clearForLaunch(stateDir: string, directory: string, say: Say): Promise<Setting[]> {
  const planted: Setting[] = [];
  for (const baseline of baselinesFor(stateDir, [directory])) {
    const quarantine = new Quarantine(stateDir);
    const [{ gitDir = '\0' } = {}] = Object.values(baseline.holders);
    for (const plant of await settledPlants(stateDir, baseline, [directory])) {
      const isOwn = plant.path.startsWith(`${gitDir}/`) || plant.about.role === 'pointer';
      if (isOwn && isRedirection(plant) && plant.about.role !== 'oddity' && plant.path !== gitDir) {
        say(`git guard: ${await undo(plant, quarantine)}`);
      }
      planted.push(...(plant.path.startsWith(`${gitDir}/`) ? (plant.settings?.planted ?? []) : []));
    }
  }
  return planted;
}
