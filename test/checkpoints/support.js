import { lstatSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { execaSync } from 'execa';
import { printed } from '../support/wait.js';
import { list, makeQuickWorld, write } from '../support/world.js';

/** Every file and link below a folder, with its permissions and bytes. Git's own are left out. */
export function filesIn(folder, prefix = '') {
  const at = (path) => Buffer.concat([Buffer.from(`${folder}/`), Buffer.from(path, 'latin1')]);
  return readdirSync(at(prefix), 'latin1')
    .filter((name) => name !== '.git')
    .sort()
    .flatMap((name) => {
      const path = prefix + name;
      const stats = lstatSync(at(path));
      if (stats.isDirectory()) return filesIn(folder, `${path}/`);
      if (stats.isSymbolicLink()) return `${path} -> ${readlinkSync(at(path))}`;
      return `${path} ${stats.mode.toString(8)} ${stats.isFile() ? readFileSync(at(path), 'latin1').slice(0, 200) : ''}`;
    });
}

/** A world whose turns work in `world.folder`: a linked `worktree`, a `clone`, or a `plain` folder. */
export async function makeTurnWorld(t, kind = 'worktree', options = {}) {
  const world = await makeQuickWorld(t, options);
  const folders = {
    worktree: () => world.worktree,
    clone: () => world.makeRepo(join(world.dataHome, 'worktrees', 'acme', 'app', 'clone')),
    plain: () => dirname(write(join(world.root, 'plain', 'README.md'), 'hello\n')),
  };
  const folder = folders[kind]();
  const sh = (script) => execaSync('sh', ['-ec', script], { cwd: folder, env: world.env, extendEnv: false }).stdout;
  const here = (...args) => world.cli(args, { cwd: folder });
  const GIT_STATE = 'git symbolic-ref -q HEAD || true; git rev-parse -q --verify HEAD || true; git ls-files -s -t';
  return Object.assign(world, {
    folder,
    sh,
    here,
    state: () => ({ files: filesIn(folder), git: kind === 'plain' ? '' : sh(`${GIT_STATE}; git status --porcelain`) }),
    /** A prompt, or in a plain folder a `run`. It must succeed. */
    async turn(script, ...args) {
      const result = await (kind === 'plain'
        ? here('run', ...args, '--', 'sh', '-ec', script)
        : world.inGuest(`set -e; ${script}`, { cwd: folder }, args));
      if (result.exitCode !== 0) throw new Error(`the turn failed: ${result.stderr}`);
      return result;
    },
    /** A prompt that runs `script`, and then waits for `finish()`. */
    async liveTurn(script) {
      const go = `.go-${list(join(world.stateDir, 'logs')).length}`;
      const running = world.inGuest(
        `set -e; ${script}; echo running; until rm ${go} 2>/dev/null; do sleep 0.05; done`,
        { cwd: folder },
      );
      await printed(running, 'running');
      const finish = () => {
        write(join(folder, go), '');
        return running;
      };
      return { running, finish };
    },
    turns: async (...args) => JSON.parse((await here('turns', '--json', ...args)).stdout).turns,
    store: () => join(world.stateDir, 'checkpoints', list(join(world.stateDir, 'checkpoints'))[0]),
    pins: () => world.git(world.repo, 'for-each-ref', '--format=%(objectname)', 'refs/agor-sandbox/checkpoints'),
  });
}

/** Work of every kind that no commit holds. */
export const UNCOMMITTED = `printf '.env\\nnode_modules/\\n' > .gitignore; echo one > tracked; git add .; git commit -qm second
  echo edited >> README.md; echo staged > staged; git add staged; echo more >> staged; mkdir notes; echo mine > notes/new
  echo SECRET=1 > .env; chmod 600 .env`;
