import { Exit, Failure } from '../../base/failure.ts';
import { inheritedEnv } from '../../base/host-env.ts';
import { quoteWord } from '../../base/shell.ts';
import { lastWords } from '../../base/spawn.ts';
import { quickStep, runStep } from '../../model/step.ts';
import type { Settings } from '../../settings/settings.ts';
import { acqEnv } from './env.ts';

/* acq binds every secret that it holds globally to every sandbox. A task gets only USAi's, and those that are named. */

export interface GlobalSecret {
  /** What `--acq-secret` may call it. */
  name: string;
  variable: string;
}

/**
 * msb lists SCOPE, SERVICE, VALUE and VARIABLE@HOSTS with tabs between. sbx has two tables with spaces between, and
 * in both the third column is the name.
 */
function readRow(line: string): GlobalSecret[] {
  const [scope, second = '', third, binding = ''] = line.trim().split(/\t| {2,}/);
  if (scope === 'SCOPE' || third === undefined) return [];
  const isOfMsb = line.includes('\t');
  return [isOfMsb ? { name: second, variable: binding.replace(/@.*/, '') } : { name: third, variable: third }];
}

/** All but USAi's. */
async function listGlobalSecrets(program: string, backend: string, settings: Settings) {
  const step = quickStep('acq secret ls', [program, 'secret', 'ls', '-g'], settings);
  const result = await runStep(step, { env: { ...inheritedEnv(), ...acqEnv(backend) } });
  if (result.code !== 0) {
    const what = `acq cannot say which secrets it would give to the sandbox: ${lastWords(result)}.`;
    return new Failure(
      Exit.setup,
      what,
      `Make "${quoteWord(settings.acqBin)} --backend ${backend} secret ls -g" work.`,
    );
  }
  return result.stdout
    .split('\n')
    .flatMap(readRow)
    .filter(({ variable }) => variable !== 'USAI_API_KEY');
}

function isNamed({ name, variable }: GlobalSecret, names: string[]): boolean {
  return names.includes(name) || names.includes(variable);
}

/** The variables of the secrets that `--acq-secret` names. */
export async function namedVariables(
  program: string,
  backend: string,
  settings: Settings,
): Promise<string[] | Failure> {
  const held = await listGlobalSecrets(program, backend, settings);
  if (held instanceof Failure) return held;
  const unknown = settings.acqSecret.find((name) => !held.some((secret) => isNamed(secret, [name])));
  if (unknown === undefined)
    return held.filter((each) => isNamed(each, settings.acqSecret)).map((each) => each.variable);
  const fix = `Correct --acq-secret. It holds ${held.map(({ name }) => name).join(', ') || "no other than USAi's"}.`;
  return new Failure(Exit.setup, `acq holds no global secret ${unknown}.`, fix);
}

/** For a backend that cannot be kept from binding them. */
export async function refusalOfUnnamed(program: string, backend: string, settings: Settings) {
  const held = await listGlobalSecrets(program, backend, settings);
  if (held instanceof Failure) return held;
  const names = held.filter((secret) => !isNamed(secret, settings.acqSecret)).map(({ name }) => name);
  if (names.length === 0) return undefined;
  const flags = names.map((name) => `--acq-secret ${quoteWord(name)}`).join(' ');
  const fix = `Let agents use that with ${flags}, or remove it with "${quoteWord(settings.acqBin)} --backend ${backend} secret rm -g".`;
  return new Failure(Exit.refused, `${backend} would give the sandbox acq's global secret ${names.join(', ')}.`, fix);
}
