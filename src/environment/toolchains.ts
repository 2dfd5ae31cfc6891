import { dirname, join, resolve } from 'node:path';
import { Exit, Failure } from '../base/failure.ts';
import { listDir } from '../base/files.ts';
import { isDirectory, realPath, tryLstat, whichAll } from '../base/paths.ts';
import type { TOOLCHAINS } from '../settings/development-options.ts';
import { byAsdf, byFnm, byMise, byNvm, byVolta, type Chooser, findVersion } from './versions.ts';

export type Toolchain = (typeof TOOLCHAINS)[number];

interface Manager {
  /** Where it is by default, below the home folder. */
  folder?: string;
  /** The variable that can move it. The guest gets it too, unless only a part is mounted. */
  variable?: string;
  /** The part to mount, where the rest may hold credentials or caches. */
  part?: string;
  /** Its programs' folders. `*` is each name, and `#` the version that it chooses, or else the newest. */
  bins: string[];
  choose?: Chooser;
}

const inMiseAndAsdf = (inMise: string, inAsdf: string, bin = 'bin'): Manager[] => [
  {
    folder: '.local/share/mise',
    variable: 'MISE_DATA_DIR',
    part: `installs/${inMise}`,
    bins: ['#/bin'],
    choose: byMise(inMise, inAsdf),
  },
  {
    folder: '.asdf',
    variable: 'ASDF_DATA_DIR',
    part: `installs/${inAsdf}`,
    bins: [`#/${bin}`],
    choose: byAsdf(inAsdf),
  },
];

const MANAGERS: Record<Toolchain, { program: string; managers: Manager[] }> = {
  node: {
    program: 'node',
    managers: [
      { folder: '.nvm', variable: 'NVM_DIR', bins: ['versions/node/#/bin'], choose: byNvm },
      { folder: '.local/share/fnm', variable: 'FNM_DIR', bins: ['node-versions/#/installation/bin'], choose: byFnm },
      { folder: '.volta', variable: 'VOLTA_HOME', part: 'tools/image/node', bins: ['#/bin'], choose: byVolta },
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

function expand(pattern: string, root: string, version: string | undefined): string[] {
  const step = (folders: string[], name: string) =>
    folders.flatMap((folder) => {
      const names = name === '*' ? listDir(folder) : [name === '#' ? findVersion(folder, version) : name];
      return names.flatMap((each) => (each ? join(folder, each) : []));
    });
  return pattern.split('/').reduce(step, [root]).filter(isDirectory);
}

export function findToolchain(name: Toolchain, home: string, worktree?: string): Installed[] {
  return MANAGERS[name].managers.flatMap(({ folder, variable, part, bins: patterns, choose }) => {
    const named = (variable && process.env[variable]) || folder;
    const path = named && resolve(home, named, part ?? '');
    if (!path || !isDirectory(path)) return [];
    const version = choose?.({ root: resolve(home, named), home, worktree });
    const bins = patterns.flatMap((pattern) => expand(pattern, path, version));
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
export function requireToolchain(name: Toolchain, home: string, worktree?: string): Installed[] {
  const found = findToolchain(name, home, worktree);
  const { program, managers } = MANAGERS[name];
  if (found.length > 0 || whichAll(program).some((path) => realPath(path).startsWith('/usr/'))) return found;
  const places = managers.flatMap(({ folder, variable }) => (folder ? resolve(home, folder) : `$${variable}`));
  const fix = 'Install it, or name its folder with --mount DIR:ro.';
  throw new Failure(Exit.usage, `--toolchain ${name} found nothing in ${places.join(', ')}.`, fix);
}
