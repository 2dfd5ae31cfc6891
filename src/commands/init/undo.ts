import { readFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { type Document, isMap } from 'yaml';
import { type AgorConfig, readConfigAt, readTemplate } from '../../agor/config.ts';
import { listDir } from '../../base/files.ts';
import { warn } from '../../base/output.ts';
import { realPath } from '../../base/paths.ts';
import type { Settings } from '../../settings/settings.ts';
import { saveConfig } from './apply.ts';
import { returnConversations } from './conversations.ts';

/** All that `init` can change under `execution`. */
const OUR_KEYS = [
  ['executor_command_template'],
  ['executor_cleanup_command_template'],
  ['executor_response', 'external_protocol'],
  ['executor_response', 'origin_url'],
  ['managed_envs_minimum_role'],
  ['managed_envs_execution_mode'],
  ['branch_storage', 'default_mode'],
  ['allow_web_terminal'],
].map((path) => ['execution', ...path]);

function runsLauncher(config: AgorConfig): boolean {
  return (readTemplate(config)?.launcher.length ?? 0) > 0;
}

/** The newest backup from before the launcher was set up. */
function findOriginal(target: string): AgorConfig | undefined {
  const isBackup = (name: string) =>
    name.startsWith(basename(target)) && /^\.\d+\.bak$/.test(name.slice(basename(target).length));
  const names = listDir(dirname(target)).filter(isBackup).sort().reverse();
  return names.map((name) => readConfigAt(join(dirname(target), name))).find((config) => !runsLauncher(config));
}

function putBack(document: Document, original: Document | undefined): void {
  for (const path of OUR_KEYS) {
    if (original?.hasIn(path)) document.setIn(path, original.getIn(path, true));
    else if (document.hasIn(path)) document.deleteIn(path);
    for (let length = path.length - 1; length > 0; length--) {
      const [parent, node] = [path.slice(0, length), document.getIn(path.slice(0, length))];
      if (isMap(node) && node.items.length === 0 && !original?.hasIn(parent)) document.deleteIn(parent);
    }
  }
}

/** What the operator has changed since then stays. */
function restoreConfig(config: AgorConfig): void {
  const original = findOriginal(realPath(config.file));
  putBack(config.document, original?.document);
  const contentOf = ({ document }: AgorConfig) =>
    JSON.stringify(document.toJS() ?? {}, (_, value) => (typeof value === 'bigint' ? String(value) : (value ?? {})));
  const commentsOf = ({ document }: AgorConfig) => String(document.toString().match(/#.*/g));
  const isAsBefore =
    original && contentOf(original) === contentOf(config) && commentsOf(original) === commentsOf(config);
  saveConfig(config, isAsBefore ? readFileSync(original.file) : undefined);
}

export function undo(config: AgorConfig, settings: Settings, dryRun: boolean): { restored: boolean; returned: number } {
  const isSetUp = runsLauncher(config);
  if (!isSetUp) warn(`${config.file} does not run agor-sandbox, so it stays as it is.`);
  else if (dryRun) warn(`would put ${config.file} back as it was, and give the conversations back.`);
  if (dryRun) return { restored: false, returned: 0 };
  const returned = returnConversations(settings);
  if (isSetUp) restoreConfig(config);
  warn(
    `gave back ${returned} conversation files of Claude Code, Codex and Gemini. OpenCode's stay in ${settings.stateDir}.`,
  );
  if (isSetUp) warn(`put ${config.file} back. Restart the daemon; agents then run on the host again.`);
  return { restored: isSetUp, returned };
}
