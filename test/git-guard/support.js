import { execa } from 'execa';

/** A task's script gets $RUN, a command that leaves a mark if the host ever runs it, and $COMMON and $OWN. */
export const withTools = (
  world,
  script,
) => `set -e; RUN="touch ${world.root}/ran;"; COMMON=$(git rev-parse --path-format=absolute --git-common-dir)
  OWN=$(git rev-parse --absolute-git-dir); hook() { mkdir -p $1; printf '#!/bin/sh\\n%s\\n' "$RUN" > $1/pre-commit; chmod +x $1/pre-commit; }
  git commit -q --allow-empty -m "the agent's work"; ${script}`;

/** Ordinary git work on the host. Returns the commands that failed. */
export async function workOnHost(world, folders) {
  const commands = [
    ['status'],
    ['add', '--update'],
    ['commit', '--allow-empty', '-m', 'on the host'],
    ['diff', 'HEAD~'],
  ];
  const failed = [];
  for (const cwd of folders) {
    await execa('find', ['.', '-name', '.gitattributes', '-exec', 'touch', '{}', '+'], { cwd });
    for (const args of commands) {
      const result = await execa('git', args, {
        cwd,
        env: world.env,
        extendEnv: false,
        reject: false,
        timeout: 20_000,
      });
      if (result.failed) failed.push(`${args[0]} in ${cwd}: ${result.stderr}`);
    }
  }
  return failed;
}
