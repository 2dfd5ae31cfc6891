import { join, resolve } from 'node:path';
import { Exit, Failure } from '../base/failure.ts';
import { launcherCommand } from '../base/package.ts';
import { realPath, tryLstat, which } from '../base/paths.ts';
import type { LabelledPaths } from '../model/spec.ts';
import type { AttachmentRequest } from '../sandbox/services.ts';
import type { BuiltInService, Settings } from '../settings/settings.ts';
import { type ListedService, readServicesFile } from './services-file.ts';

export type Service = ListedService | { name: BuiltInService };

/** The ports by which a policy can name our own servers. In a launch they listen on free ones. */
const POLICY_PORTS = new Map([
  ['builder', 9090],
  ['provisioner', 9091],
]);

/** Agor's executor reads these. */
const RESERVED = ['DAEMON_URL', 'OPENCODE_SERVER_URL'];

export function isListed(service: Service): service is ListedService {
  return 'argv' in service;
}

export function urlVariable(name: string): string {
  return `${name.toUpperCase().replaceAll('-', '_')}_URL`;
}

/** Prompts that were written for our own servers also find a listed one that has taken its port. */
export function urlVariables(services: Service[]): [variable: string, service: string][] {
  const byPort = [...POLICY_PORTS].flatMap(([ours, port]) =>
    services.filter((service) => policyPort(service) === port).map(({ name }) => [ours, name] as const),
  );
  const byName = services.map(({ name }) => [name, name] as const);
  return [...byPort, ...byName].map(([called, name]) => [urlVariable(called), name]);
}

export function policyPort(service: Service | { name: string; port?: undefined }): number | undefined {
  return ('port' in service ? service.port : undefined) ?? POLICY_PORTS.get(service.name);
}

export function deliveryFolder({ runDir }: AttachmentRequest): string {
  return join(runDir, 'repos');
}

export function configuredServices({ service, services: file, home }: Settings): Service[] {
  const services = [...[...new Set(service)].map((name) => ({ name })), ...(file ? readServicesFile(file, home) : [])];
  const [variables, ports] = [new Set(RESERVED), new Set<number>()];
  for (const each of services) {
    const [variable, port] = [urlVariable(each.name), policyPort(each)];
    const clash =
      (variables.has(variable) && `the variable ${variable}`) || (port && ports.has(port) && `port ${port}`);
    if (clash) {
      throw new Failure(Exit.usage, `service "${each.name}" needs ${clash}, which is taken.`, `Change it in ${file}.`);
    }
    variables.add(variable);
    if (port) ports.add(port);
  }
  return services;
}

/** A listed service's program, and each file that its command names, such as a script. */
export function programsOf({ name, argv, cwd }: ListedService): LabelledPaths {
  const [program = '', ...args] = argv;
  const named = args.map((word) => resolve(cwd, word.replace(/^--?[\w-]+=/, '')));
  const files = named.filter((path) => tryLstat(realPath(path))?.isFile());
  return [which(program), ...files].map((path) => [`a program of service "${name}"`, path]);
}

/** Our own servers get their settings as flags and read no settings file, so they cannot disagree with the launch. */
export function builtInCommand(name: BuiltInService, settings: Settings, request: AttachmentRequest): string[] {
  const flags: Record<string, string | string[] | undefined> =
    name === 'builder'
      ? {
          workspace: request.worktree,
          'deliver-to': settings.service.includes('provisioner') ? deliveryFolder(request) : undefined,
          hide: settings.hide,
          'allow-registry': settings.allowRegistry,
          'build-engine': settings.buildEngine,
          'build-network': settings.buildNetwork,
          'build-isolation': settings.buildIsolation,
        }
      : {
          'deliver-to': deliveryFolder(request),
          'allow-repo': settings.allowRepo,
          reject: settings.reject,
          'git-host': settings.gitHost,
          'git-token-file': settings.gitTokenFile,
          'clone-limit': `${settings.cloneLimit}M`,
        };
  const words = Object.entries({ config: '/dev/null', 'data-home': settings.dataHome, ...flags }).flatMap(
    ([flag, values]) => [values ?? []].flat().map((value) => `--${flag}=${value}`),
  );
  return [...launcherCommand(), 'serve', name, ...words];
}
