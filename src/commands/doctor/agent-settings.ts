import { basename, relative } from 'node:path';
import { claudeServers } from '../../agents/claude-servers.ts';
import { findUserSettings } from '../../agents/instructions.ts';
import { cleanConfig } from '../../agents/settings-copy.ts';
import { TOOLS } from '../../agents/tools.ts';
import { type Check, caution } from '../../base/check.ts';
import { asFailure } from '../../base/failure.ts';
import { printable } from '../../base/output.ts';
import { contains, expandPath, realPath, tryLstat } from '../../base/paths.ts';
import { quoteWord } from '../../base/shell.ts';
import { findToolchain } from '../../environment/toolchains.ts';
import { isShown } from '../../settings/paths.ts';
import type { Settings } from '../../settings/settings.ts';

const NAME = 'agent settings';

function isScript(path: string): boolean {
  const stats = tryLstat(realPath(path));
  return stats?.isFile() === true && ((stats.mode & 0o100) !== 0 || /\.(sh|py|rb|[cm]?[jt]s)$/.test(path));
}

/** The programs of the home folder that this text names. */
function scriptsIn(text: string, home: string): string[] {
  const plain = text.replace(/\\?"?\$\{?HOME\}?\\?"?\//g, '~/').replaceAll(`${home}/`, '~/');
  const paths = (plain.match(/~\/[^\s"'\\;|&)]+/g) ?? []).map((path) => expandPath(path, home, '/'));
  return [...new Set(paths)].filter(isScript);
}

/** A tool goes on without a hook that it cannot find, so nobody would notice that a guard is off. */
function checkScripts(config: string, dropped: string[], shown: string[], settings: Settings): Check[] {
  const { home } = settings;
  // Neither of these runs a program under Agor.
  const named = scriptsIn(cleanConfig([config], [...dropped, 'statusLine', 'permissions']), home);
  const missing = named.filter((path) => !isShown(path, settings) && !shown.some((top) => contains(top, path)));
  if (missing.length === 0) return [];
  const observed = `${config} names ${missing.join(', ')}, which a sandbox does not have. Such a hook or server does not run there.`;
  const flags = missing.map((path) => `--home ${quoteWord(relative(home, path))}`);
  return [caution(NAME, observed, `Add ${flags.join(' ')}, or the folders that hold them.`)];
}

export function checkClaudeServers({ home, agentSettings }: Settings): Check[] {
  if (!agentSettings) return [];
  const { file, names } = claudeServers(home);
  if (names.length === 0) return [];
  const observed = `${file} has the MCP servers ${printable(names.join(', '))}, which Claude Code lacks in a sandbox, because that file also holds its login.`;
  return [caution('mcp servers', observed, "Add those that you need in Agor's settings, or in a project's .mcp.json.")];
}

export function checkAgentSettings(settings: Settings): Check[] {
  const mounted = settings.toolchain.flatMap((name) => findToolchain(name, settings.home)).map(({ path }) => path);
  return [...TOOLS].flatMap(([tool, { settings: known }]) => {
    const copied = findUserSettings(tool, settings);
    const configs = copied.filter((path) => known?.config.includes(basename(path)));
    try {
      return configs.flatMap((config) => checkScripts(config, known?.dropped ?? [], [...copied, ...mounted], settings));
    } catch (error) {
      // It stops the prompts of one tool, which nobody may be using.
      const { what, fix } = asFailure(error);
      return caution(NAME, what, fix);
    }
  });
}
