import { basename, join } from 'node:path';
import * as z from 'zod/mini';
import type { Program } from '../agents/program.ts';
import { installedPaths } from '../agents/program.ts';
import { Exit, Failure } from '../base/failure.ts';
import { someText } from '../base/json.ts';
import { ancestors, isDirectory, realPath, tryLstat, which } from '../base/paths.ts';
import { tryReadJson } from '../base/record.ts';
import type { Settings } from '../settings/settings.ts';

export interface Executor extends Program {
  /** The installed Agor package or checkout, if it is one. */
  root?: string;
  version?: string;
}

const EXECUTOR_IN = { package: 'dist/executor/cli.js', checkout: 'packages/executor/dist/cli.js' };

function manifest(folder: string, key: 'name' | 'version'): string | undefined {
  const schema = z.object({ name: someText, version: someText });
  return tryReadJson(join(folder, 'package.json'), schema)?.[key];
}

/** The Agor installation that `path` is in, or is. */
function agorAround(path: string): Executor | undefined {
  const folders = [path, ...ancestors(path)];
  const checkout = folders.find((folder) => tryLstat(join(folder, EXECUTOR_IN.checkout)));
  const root = folders.find((folder) => tryLstat(join(folder, EXECUTOR_IN.package)));
  if (root !== undefined && (checkout === undefined || root.length > checkout.length)) {
    const file = join(root, EXECUTOR_IN.package);
    return {
      file,
      paths: root.includes('/node_modules/') ? installedPaths(file) : [root],
      root,
      version: manifest(root, 'version'),
    };
  }
  if (checkout === undefined) return undefined;
  // The rest of a checkout can hold .env files and a development database.
  const paths = ['packages', 'node_modules'].map((name) => realPath(join(checkout, name))).filter(isDirectory);
  const version = manifest(join(checkout, 'packages', 'agor-live'), 'version');
  return { file: join(checkout, EXECUTOR_IN.checkout), paths, root: checkout, version };
}

/** Some other script. It is mounted with its package if that is an executor's, and alone if not. */
function standalone(file: string): Executor {
  const own = ancestors(file).find((folder) => tryLstat(join(folder, 'package.json')));
  const isPackaged =
    own !== undefined && !file.includes('/node_modules/') && /agor.?(live|executor)/.test(manifest(own, 'name') ?? '');
  return { file, paths: isPackaged ? [own] : installedPaths(file) };
}

export function findExecutor({ executor }: Settings): Executor | Failure {
  const named = executor ?? which('agor-executor');
  const path = realPath(named ?? which('agor') ?? '/nonexistent');
  const agor = tryLstat(path) && agorAround(path);
  const isFile = named !== undefined && tryLstat(path)?.isFile();
  if (agor && isFile)
    return agor.paths.some((inside) => path.startsWith(`${inside}/`)) ? { ...agor, file: path } : standalone(path);
  if (agor) return agor;
  if (isFile && (isScript(path) || which(path))) return standalone(path);
  const fix = "Name Agor's package folder, or its executor/cli.js, with --executor.";
  if (executor === undefined)
    return new Failure(Exit.setup, "Agor's executor was not found: no agor-executor or agor package is on PATH.", fix);
  return new Failure(
    Exit.setup,
    `the executor ${executor} ${tryLstat(path) ? 'is neither a program nor an Agor package' : 'does not exist'}.`,
    fix,
  );
}

function isScript(file: string): boolean {
  return /\.[cm]?js$/.test(basename(file));
}

/** `file` is where the executor is found by whoever runs the command. */
export function executorCommand(node: string, file: string): string[] {
  return [...(isScript(file) ? [node] : []), file, '--stdin'];
}
