import { basename, dirname, join, resolve } from 'node:path';
import { Exit, Failure } from '../base/failure.ts';
import { listDir, readText } from '../base/files.ts';
import { isDirectory, realPath, tryLstat, whichAll } from '../base/paths.ts';
import type { TOOLCHAINS } from '../settings/development-options.ts';

export type Toolchain = (typeof TOOLCHAINS)[number];

interface Manager {
  /** Where it is by default, below the home folder. */
  folder?: string;
  /** The variable that can move it. The guest gets it too, unless only a part is mounted. */
  variable?: string;
  /** The part to mount, where the rest may hold credentials or caches. */
  part?: string;
  /** Its programs' folders. `*` is each name, and `#` the default version. */
  bins: string[];
}

const inMiseAndAsdf = (inMise: string, inAsdf: string, bin = 'bin'): Manager[] => [
  { folder: '.local/share/mise', variable: 'MISE_DATA_DIR', part: `installs/${inMise}`, bins: ['#/bin'] },
  { folder: '.asdf', variable: 'ASDF_DATA_DIR', part: `installs/${inAsdf}`, bins: [`#/${bin}`] },
];

const MANAGERS: Record<Toolchain, { program: string; managers: Manager[] }> = {
  node: {
    program: 'node',
    managers: [
      { folder: '.nvm', variable: 'NVM_DIR', bins: ['versions/node/#/bin'] },
      { folder: '.local/share/fnm', variable: 'FNM_DIR', bins: ['node-versions/#/installation/bin'] },
      { folder: '.volta', variable: 'VOLTA_HOME', part: 'tools/image/node', bins: ['#/bin'] },
      ...inMiseAndAsdf('node', 'nodejs'),
    ],
  },
  python: {
    program: 'python3',
    managers: [
      { folder: '.pyenv', variable: 'PYENV_ROOT', bins: ['shims', 'bin'] },
      { folder: '.local/share/uv/python', variable: 'UV_PYTHON_INSTALL_DIR', bins: ['#/bin'] },
      ...inMiseAndAsdf('python', 'python'),
    ],
  },
  rust: {
    program: 'cargo',
    managers: [
      { folder: '.rustup', variable: 'RUSTUP_HOME', bins: [] },
      { folder: '.cargo', variable: 'CARGO_HOME', part: 'bin', bins: ['.'] },
    ],
  },
  java: {
    program: 'java',
    managers: [
      { variable: 'JAVA_HOME', bins: ['bin'] },
      { folder: '.sdkman', variable: 'SDKMAN_DIR', part: 'candidates', bins: ['*/current/bin'] },
      { folder: '.jdks', bins: ['#/bin'] },
      ...inMiseAndAsdf('java', 'java'),
    ],
  },
  go: {
    program: 'go',
    managers: [
      { folder: '/usr/local/go', variable: 'GOROOT', bins: ['bin'] },
      { folder: '.goenv', variable: 'GOENV_ROOT', bins: ['shims', 'bin'] },
      { folder: 'sdk', part: '.', bins: ['#/bin'] },
      { folder: 'go', variable: 'GOPATH', part: 'bin', bins: ['.'] },
      ...inMiseAndAsdf('go', 'golang', 'go/bin'),
    ],
  },
};

export interface Installed {
  /** To mount. */
  path: string;
  env: Record<string, string>;
  bins: string[];
}

/** The one that nvm's or fnm's `default` names, or else the newest. */
function defaultVersion(folder: string, root: string): string[] {
  const versions = listDir(folder).filter((name) => /\d/.test(name) && isDirectory(join(folder, name)));
  const named =
    readText(join(root, 'alias', 'default'))?.trim() ?? basename(dirname(realPath(join(root, 'aliases', 'default'))));
  const isNamed = (version: string) => `${version.replace(/^v/, '')}.`.startsWith(`${named.replace(/^v/, '')}.`);
  const newestFirst = versions.sort((a, b) => b.localeCompare(a, 'en', { numeric: true }));
  return [...newestFirst.filter(isNamed), ...newestFirst].slice(0, 1);
}

function expand(pattern: string, root: string): string[] {
  const step = (folders: string[], name: string) =>
    folders.flatMap((folder) => {
      const names = name === '*' ? listDir(folder) : name === '#' ? defaultVersion(folder, root) : [name];
      return names.map((each) => join(folder, each));
    });
  return pattern.split('/').reduce(step, [root]).filter(isDirectory);
}

export function findToolchain(name: Toolchain, home: string): Installed[] {
  return MANAGERS[name].managers.flatMap(({ folder, variable, part, bins: patterns }) => {
    const named = (variable && process.env[variable]) || folder;
    const path = named && resolve(home, named, part ?? '');
    if (!path || !isDirectory(path)) return [];
    const bins = patterns.flatMap((pattern) => expand(pattern, path));
    // A folder such as ~/sdk can be anybody's.
    if (folder === 'sdk' && !bins.some((bin) => tryLstat(join(bin, 'go')))) return [];
    const javaHome = bins.find((bin) => name === 'java' && tryLstat(join(bin, 'java')));
    return {
      path,
      bins,
      env: { ...(variable && !part && { [variable]: path }), ...(javaHome && { JAVA_HOME: dirname(javaHome) }) },
    };
  });
}

/** One that the system installed needs nothing more. */
export function requireToolchain(name: Toolchain, home: string): Installed[] {
  const found = findToolchain(name, home);
  const { program, managers } = MANAGERS[name];
  if (found.length > 0 || whichAll(program).some((path) => realPath(path).startsWith('/usr/'))) return found;
  const places = managers.flatMap(({ folder, variable }) => (folder ? resolve(home, folder) : `$${variable}`));
  const fix = 'Install it, or name its folder with --mount DIR:ro.';
  throw new Failure(Exit.usage, `--toolchain ${name} found nothing in ${places.join(', ')}.`, fix);
}
