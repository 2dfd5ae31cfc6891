import { join } from 'node:path';
import { tryLstat } from '../../base/paths.ts';
import { renderConfig } from '../git-settings.ts';
import { raw, toBytes } from '../guard/bytes.ts';
import { judgeConfig, parseConfig, type Setting, withSettings } from '../guard/config.ts';
import { isCarriedSetting, type Standing } from './policy.ts';
import { isEnding, type Repo } from './repo.ts';
import { readString, replaceFile } from './untrusted.ts';

/* The guest's config is the host's, with the settings of this worktree's tasks on top. Few of those reach the host. */

/** A wrong value for one of these would leave later turns with no git. */
const OF_THE_LAYOUT = /^(core\.(bare|worktree|repositoryformatversion)|extensions\.(?!worktreeconfig))/;

/** The guest's refs are files, and a VM may show a submodule's git directory at another path. */
function forGuest(config: string, { isSubmodule, worktree }: Repo): string {
  const plain = config.replace(/^[ \t]*refstorage\s*=.*\n?/gim, '');
  if (!isSubmodule || worktree === undefined) return plain;
  return `${plain.replace(/^[ \t]*worktree\s*=.*\n?/gim, '')}\n${toBytes(renderConfig([['core.worktree', worktree]]))}`;
}

function replaceConfig(folder: string, before: string | undefined, after: string): boolean {
  const file = join(folder, 'config');
  const content = { bytes: raw(after), mode: tryLstat(file)?.mode };
  return before === after || replaceFile(file, content, () => readString(file, 'latin1') === before);
}

export async function carrySettings(repo: Repo, { isOwn }: Standing): Promise<void> {
  const { state } = repo;
  const guest = readString(join(repo.guest, 'config'), 'latin1');
  const hasOwn = guest !== undefined && guest !== state.config;
  if (guest !== undefined && forGuest(repo.hostConfig, repo) === state.config && !(hasOwn && isEnding(repo))) return;

  const site = { isOwn: !repo.isSubmodule, isGuarded: () => false };
  const { kept = [], planted = [] } = (hasOwn && (await judgeConfig(state.config, guest, site))) || {};
  const host = kept.length + planted.length > 0 ? await parseConfig(repo.hostConfig) : undefined;
  // Where both changed a setting, the host's stays.
  const isOnlyTheTasks = ([key, before]: Setting) => String(host?.get(key) ?? []) === String(before);
  const had = (key: string) => host?.has(key) === true;
  const up = kept.filter(
    (setting) => isEnding(repo) && isOnlyTheTasks(setting) && isCarriedSetting([setting[0], setting[2]], had, isOwn),
  );
  const hostConfig = up.length > 0 ? await withSettings(repo.hostConfig, up) : repo.hostConfig;
  if (!replaceConfig(repo.host, repo.hostConfig, hostConfig)) return repo.putOff('the config is locked');

  const staying = [...kept, ...planted].filter(
    (setting) => isOnlyTheTasks(setting) && !up.includes(setting) && !OF_THE_LAYOUT.test(setting[0]),
  );
  const given = forGuest(hostConfig, repo);
  if (replaceConfig(repo.guest, guest, await withSettings(given, staying))) state.config = given;
}
