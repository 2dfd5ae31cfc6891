import { constants, statfsSync } from 'node:fs';
import type { Backend } from '../../backends/driver.ts';
import { type Check, caution, failed, fault, ok } from '../../base/check.ts';
import { findNode } from '../../base/node.ts';
import { ancestors, canUse, isDirectory, realPath, tryLstat } from '../../base/paths.ts';
import { isAlive } from '../../base/processes.ts';
import { quoteWord } from '../../base/shell.ts';
import { readEnvironment } from '../../environment/environment.ts';
import { variablesOf } from '../../environment/variables.ts';
import { isCloudMetadata, METADATA_FIX, METADATA_RISK } from '../../gate/denial.ts';
import { listLeases } from '../../lease/lease.ts';
import { readRules } from '../../model/stored-rules.ts';
import { userHooks } from '../../repo/guest-git.ts';
import { readHostGit } from '../../repo/host-git.ts';
import type { Settings } from '../../settings/settings.ts';

const LEAST_FREE_BYTES = 100 * 1024 * 1024;

export function checkNode(): Check {
  const { path, version, runsAgor } = findNode();
  if (runsAgor) return ok('node', `the executor runs on Node ${version} at ${path}.`);
  const fix = 'Put the Node that runs Agor on PATH, and run "agor-sandbox init" again.';
  return fault('node', `Agor's executor needs Node 22.12 or later, but only ${version} was found.`, fix);
}

/** What would stop a launch, and the key file. */
export function checkReady(backend: Backend, { usaiKeyFile: file }: Settings): Check[] {
  const problems = backend.problems.map((problem) =>
    failed(problem === backend.keyProblem ? 'key' : 'backend', problem),
  );
  if (backend.key === undefined || file === undefined) return problems;
  const isPrivate = ((tryLstat(realPath(file))?.mode ?? 0) & 0o077) === 0;
  const key = isPrivate
    ? ok('key', `each sandbox gets the key in ${file}. USAi keys last seven days.`)
    : caution('key', `other users can read ${file}.`, `Run "chmod 600 ${quoteWord(file)}".`);
  return [...problems, key];
}

export function checkStateFolder({ stateDir }: Settings): Check {
  const name = 'state folder';
  const existing = [stateDir, ...ancestors(stateDir)].find(tryLstat) ?? '/';
  const fix = 'Free some space or make it writable, or choose another with --state-dir.';
  if (!canUse(existing, constants.W_OK | constants.X_OK))
    return fault(name, `${existing} is not a writable folder.`, fix);
  const { bavail, bsize } = statfsSync(existing);
  if (bavail * bsize < LEAST_FREE_BYTES) return fault(name, `${existing} has less than 100 MB free.`, fix);
  const { leases, damaged } = listLeases(stateDir);
  if (damaged[0]) return failed(name, damaged[0]);
  const abandoned = leases.filter(({ owner }) => !isAlive(owner)).length;
  if (abandoned > 0) return caution(name, `${abandoned} sandboxes have lost their launcher.`, 'Run "agor-sandbox gc".');
  return ok(name, `${stateDir} is writable. Live sandboxes: ${leases.length}.`);
}

/** What would stop a launch among `--env`, `--home` and `--toolchain`. */
export async function checkEnvironment(settings: Settings): Promise<Check[]> {
  const checks: Check[] = [];
  const say = (message: string) =>
    checks.push(caution('environment', message.replace(/^warning: /, ''), 'See docs/guides/toolchains.md.'));
  variablesOf(settings, say);
  await readEnvironment(settings, undefined, undefined, say);
  return checks;
}

export async function checkGitHooks(settings: Settings): Promise<Check[]> {
  const checks: Check[] = [];
  const git = await readHostGit(undefined, settings);
  const hooks = userHooks(git, settings);
  if (hooks && !hooks.isThere && isDirectory(hooks.folder)) {
    const observed = `your git hooks in ${hooks.folder} do not run in a sandbox, which does not have that folder.`;
    const fix = `Add --mount ${quoteWord(hooks.folder)}:ro, and the programs that they run.`;
    checks.push(caution('git hooks', observed, fix));
  }
  const commands = git.user.map(([key]) => key).filter((key) => /^hook\..+\.command$/.test(key));
  if (commands.length > 0) {
    const observed = `a sandbox gets no command from your global git config, so it does not run ${commands.join(', ')}.`;
    const fix = "Put those hooks in the repository's own config, and mount the programs that they run.";
    checks.push(caution('git hooks', observed, fix));
  }
  return checks;
}

export function checkRules({ allow, stateDir }: Settings): Check[] {
  const rules = [...new Set([...allow, ...readRules(stateDir).map(({ host }) => host)])];
  return rules.filter(isCloudMetadata).map((rule) => {
    const fix = `Take it out of the settings, or run "agor-sandbox allow ${rule} --remove". ${METADATA_FIX}`;
    return caution('rules', `${rule} is allowed. It is ${METADATA_RISK}.`, fix);
  });
}
