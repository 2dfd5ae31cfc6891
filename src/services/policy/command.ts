import { Exit, Failure } from '../../base/failure.ts';
import { print, printJson, warn } from '../../base/output.ts';
import type { Invocation, Settings } from '../../settings/settings.ts';
import { configuredServices } from '../definitions.ts';
import { decide } from './decide.ts';
import { exportPolicy } from './export.ts';
import { policyFor } from './policy.ts';

function load(...args: Parameters<typeof policyFor>) {
  const loaded = policyFor(...args);
  for (const warning of loaded.warnings) warn(`warning: ${warning}`);
  return loaded;
}

function check(settings: Settings, file: string, [name = '', method = '', path = '']: string[]): number {
  if (!/^[A-Za-z-]+$/.test(method)) {
    throw new Failure(Exit.usage, `"${method}" is not an HTTP method.`, 'The order is FILE SERVICE METHOD PATH.');
  }
  const services = configuredServices(settings);
  const { policy } = load(file, services.some((service) => service.name === name) ? services : [...services, { name }]);
  const { allowed, reason, rule, target } = decide(policy(name), method, path);
  if (settings.json) printJson({ allowed, reason, rule: rule ?? null, path: target?.path ?? null });
  else print(`${allowed ? 'allowed' : 'denied'}: ${reason}`);
  return allowed ? 0 : 1;
}

/** The `policy` command. `toFile` reads a word as --policy would. */
export function runPolicy({ settings, words }: Invocation, toFile: (word: string) => string): number {
  const [verb, file, ...request] = words;
  if (verb === 'check' && file && request.length === 3) return check(settings, toFile(file), request);
  if (verb !== 'export' || file !== undefined) {
    const fix = 'Run "agor-sandbox policy check FILE SERVICE METHOD PATH" or "agor-sandbox policy export".';
    throw new Failure(Exit.usage, '"policy" was not given the words that it needs.', fix);
  }
  const services = configuredServices(settings);
  if (services.length === 0) throw new Failure(Exit.usage, 'no service is set.', 'Add --service or --services.');
  print(exportPolicy(services, load(settings.policy, services)).trimEnd());
  return 0;
}
