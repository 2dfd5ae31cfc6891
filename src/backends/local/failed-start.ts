import { readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { Exit, Failure } from '../../base/failure.ts';
import { contains } from '../../base/paths.ts';
import type { Plan } from '../../model/plan.ts';
import { jailOf } from './jail-plan.ts';
import { checkNamespaces } from './namespaces.ts';
import { SYSTEM_FOLDERS } from './system.ts';

/** A Node from Nix or Homebrew needs a loader and libraries that are not among the system's. */
function explainNode(node: string, what: string): Failure | undefined {
  if (!/execvp .*No such file|loading shared libraries/.test(what)) return undefined;
  const loader = /\/[!-~]*\/ld[\w.-]*\.so[.\d]*(?=\0)/.exec(readFileSync(node, 'latin1'))?.[0];
  const isOutside = loader !== undefined && !SYSTEM_FOLDERS.some((folder) => contains(folder, loader));
  const folder = isOutside ? (/^\/(nix|gnu)\/store/.exec(loader)?.[0] ?? dirname(loader)) : 'DIR';
  const fix = `Its loader or libraries are outside /usr. Mount their folder with --mount ${folder}:ro.`;
  return new Failure(Exit.setup, `${node} cannot run in the sandbox: ${what}`, fix);
}

export async function explainFailedStart(plan: Plan, what: string): Promise<Failure> {
  if (what.includes('Exceeded maximum number of arguments')) {
    return new Failure(Exit.sandbox, what, 'Mount or hide whole folders, and not their files one by one.');
  }
  return (
    explainNode(plan.guest.node, what) ??
    (await checkNamespaces(jailOf(plan).programs.bwrap)) ??
    new Failure(Exit.sandbox, what, 'Run "agor-sandbox doctor".')
  );
}
